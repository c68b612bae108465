"""Every wording in a rule has a source, and the full text from that source selects the rule."""

from pathlib import Path

import pytest

import bedrock_guard
from bedrock_guard._engine.plan import Flag, Plan
from bedrock_guard._engine.run import repair_request
from bedrock_guard._formats.anthropic import ANTHROPIC
from bedrock_guard._formats.converse import CONVERSE
from bedrock_guard._healing.sends import Healing
from bedrock_guard._rules.errors import ANY_ERROR, Error
from bedrock_guard._rules.order import RULES

from . import files, test_invoke
from .cases import CASES
from .cases.notation import THINKING, A, U, doc, earlier, img, req, spec

_LINES = (Path(__file__).parent / "error_texts.tsv").read_text("utf-8").splitlines()
ROWS = [line.split("\t") for line in _LINES if not line.startswith("#")]

IN_S3 = {"document": {"name": "d", "format": "pdf", "source": {"s3Location": {"uri": "s3://b/k"}}}}
TWO_OR_MORE = {"type": "object", "properties": {"l": {"type": "array", "minItems": 2}}}
# For the faults that no case has.
MORE_REQUESTS = [
    ("image-size", earlier(img("png", files.picture("png", 8001, 170)))),
    ("attachment-count", earlier(*[img()] * 103)),
    (
        "refused-attachment",
        earlier(img("bmp", files.picture("bmp")), IN_S3, doc(data=b"a" * 5_000_000)),
    ),
    ("context-overflow", req(*[U("word " * 999), A("a")] * 99, U("q"), maxTokens=21_333)),
    ("tool-spec-name", req(U("q"), tools=[spec("x" * 65)])),
    ("sampling", req(U("q"), topP=0.5, extra={**THINKING, "top_k": 1})),
    ("strict-tools", req(U("q"), tools=[spec("f", TWO_OR_MORE, strict=True)])),
]
REQUESTS = [
    *((case.rules, case.request) for case in CASES),
    *((rules, {"body": body}) for rules, body, *_ in test_invoke.CASES),
    *MORE_REQUESTS,
]


@pytest.mark.parametrize("rule", RULES.values(), ids=lambda rule: rule.name)
def test_every_wording_is_in_the_table(rule):
    errors = [Error(text) for name, text, source in ROWS if name == rule.name and source]
    for wording in set(rule.errors) - {ANY_ERROR}:
        assert any(error.match(wording) is not None for error in errors), wording


@pytest.mark.parametrize(("name", "text", "source"), ROWS)
def test_each_text_selects_its_rule(name, text, source):
    def acts(request, error):
        format, request = (ANTHROPIC, request["body"]) if "body" in request else (CONVERSE, request)
        plan = Plan(
            format, dict.fromkeys((name, "refused-upload"), "on-rejection"), is_offline=False
        )
        plan = plan.knowing([Flag.LOOK_DEEP])
        healing = Healing(request, plan, repair_request(request, plan), may_resend=False)
        healing.next_request(Error(error))
        return name in healing.outcome.counts

    with_the_fault = [request for rules, request in REQUESTS if name in rules.split()]
    assert any(
        acts(request, text) and not acts(request, "no wording") for request in with_the_fault
    )


def test_a_wording_is_found_at_either_end_of_a_very_long_error():
    for error in (
        "x" * 10**6 + " no low surrogate in string",
        "no low surrogate in string " + "x" * 10**6,
    ):
        assert bedrock_guard.repair(req(U("\ud83d")), error=error).repairs
