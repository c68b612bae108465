"""Each rule's work grows in step with the history. The benchmark times the same inputs."""

from functools import cache, partial

import bedrock_guard
from bedrock_guard._rules.order import RULES
from bedrock_guard.testing import MockBedrock

from . import anthropic_notation as anthropic
from . import files
from .cases import CASES
from .cases.notation import CLAUDE, A, U, img, req, res, use
from .support import needs_current_botocore, on_wire
from .test_cases import EVERY_RULE_ON
from .test_invoke import CASES as ANTHROPIC_CASES
from .test_odd_input import lines_run

WIDE = img("png", files.picture("png", 20, 1))
# For the rules that no case has: a request, and its error.
OTHERS = {
    "image-size": (req(U("q", WIDE), A("a"), U("q")), "exceed max allowed size: 10 pixels"),
    "context-overflow": (
        req(U("q"), A(use("a")), U(res("a", "x" * 1500))),
        "prompt is too long: 9 tokens > 1 maximum",
    ),
    "plain-form": (req(U("q"), A("t", use("a")), U(res("a"), "q"), A("a")), "Odd messages"),
    "extra-field": (
        anthropic.body(anthropic.user(anthropic.text("q", new=1)), anthropic.assistant("a")),
        "messages.0.content.0.text.new: Extra inputs are not permitted",
    ),
}


@cache
def long_cases(length):
    """By rule, a function that repairs that rule's first case, repeated to this many messages."""
    bedrock, found = MockBedrock(), dict(OTHERS)
    for case in CASES:
        bedrock.define_model("m", like=case.model, rejects=case.rejects)
        for name in set(case.rules.split()) - found.keys() if case.resends <= 1 else ():
            refusal = case.resends and bedrock.judge(
                "m", on_wire(bedrock_guard.repair(case.request)[0])
            )
            found[name] = case.request, refusal.message if refusal else None
    for names, body, *_ in ANTHROPIC_CASES:
        for name in set(names.split()) - found.keys():
            found[name] = body, bedrock.judge(CLAUDE, body).message
    return {
        name: partial(
            bedrock_guard.repair,
            {**request, "messages": request["messages"] * (length // len(request["messages"]))},
            rules=EVERY_RULE_ON,
            error=error,
        )
        for name, (request, error) in found.items()
    }


@needs_current_botocore
def test_every_rules_work_is_linear_in_the_history():
    short, long = long_cases(100), long_cases(1000)
    assert RULES.keys() - short.keys() == {"refused-upload", "first-event"}  # which change nothing
    for name in short:
        assert lines_run(long[name]) < 11 * lines_run(short[name]), name
