"""The scan hides nothing: the rules do the same as they would if every message were in doubt."""

import json
from decimal import Decimal
from functools import cache
from unittest import mock

import pytest
from botocore.validate import ParamValidator
from hypothesis import given
from hypothesis import strategies as st

import bedrock_guard
from bedrock_guard._engine.plan import Flag, Plan
from bedrock_guard._engine.run import repair_request, repair_scanned
from bedrock_guard._formats.anthropic import ANTHROPIC
from bedrock_guard._formats.converse import CONVERSE
from bedrock_guard._rules.order import RULES

from . import anthropic_notation as a
from . import test_invoke
from .cases import CASES
from .cases.notation import CP, JPEG, PNG, REDACTED, A, R, U, doc, img, req, res, spec, use
from .histories import requests
from .support import needs_current_botocore, new_client

GUARDED = {"guardContent": {"text": {"text": "g"}}}
CITED = {"citationsContent": {"content": [{"text": "c"}], "citations": [{"title": "t"}]}}
PICTURE = a.attached("image", "image/png", PNG)
RICH = {
    CONVERSE: req(
        U("q", doc("one"), img(), GUARDED, CP),
        A(R(), "t", use("a", input={"k": [1]}), use("b")),
        U(res("a", "ok", {"json": {"k": 1}}, status="success"), res("b", img(), doc("two")), "q"),
        A(REDACTED, CITED, "t", CP),
        U("q", doc("three")),
        A(use("c")),
        U(res("c")),
        A("t"),
        U("q"),
        system=["s", GUARDED, CP],
        tools=[spec(description="d", schema={"type": "object", "properties": {}}), spec("g"), CP],
    ),
    ANTHROPIC: a.body(
        a.user("q", PICTURE, a.text("q", cache_control=a.MARK)),
        a.assistant(a.thinking(), "t", a.call(), a.call("b", cache_control=a.MARK)),
        a.user(a.result("a", [a.text("ok"), PICTURE], is_error=True), a.result("b"), "q"),
        a.assistant(a.text("t", citations=None)),
        a.user("q"),
        a.assistant(a.call("c")),
        a.user(a.result("c")),
        a.assistant("t"),
        a.user("q"),
        system=[a.text("s", cache_control=a.MARK)],
        tools=[a.tool(input_schema={"type": "object", "properties": {}}), a.tool("g")],
    ),
}
VALUES = [None, "", " ", "a", "f", "one", "x.y!", "user", "assistant", "tool", "jpeg", 1, [], {}]
STORED = [Decimal(1), float("nan"), (1,), JPEG, "x" * 201]
EXTRAS = {
    CONVERSE: [
        *({"text": ""}, CP, R(), use("z"), res("a"), doc("new"), {"json": [1]}, U("q"), A("t")),
        {"guardContent": {"image": img("jpeg")["image"]}},
    ],
    ANTHROPIC: [
        a.text(""),
        a.thinking(),
        a.call("z"),
        a.result(),
        "bare",
        a.user("q"),
        a.assistant("t"),
    ],
}
EXTRA_KEYS = {
    CONVERSE: {"image": None, "type": None},
    ANTHROPIC: {"index": 1, "id": "x", "cache_control": a.MARK},
}


def single_changes(value, format):
    """Copies with one thing replaced, removed, repeated, moved or added, at any depth."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield {name: each for name, each in value.items() if name != key}
            yield from ({**value, key: new} for new in single_changes(item, format))
        yield from ({**value, key: new} for key, new in EXTRA_KEYS[format].items())
    elif isinstance(value, list):
        for n, item in enumerate(value):
            before, after = value[:n], value[n + 1 :]
            yield from (before + after, [*before, item, item, *after], [item, *before, *after])
            yield from (value[:n], value[n:])
            yield from ([*before, new, *after] for new in single_changes(item, format))
        for n in range(len(value) + 1):
            yield from ([*value[:n], new, *value[n:]] for new in EXTRAS[format])
    yield from VALUES + STORED if format is CONVERSE else VALUES


def without_extras(request):
    """A deep scan doubts these two, and that would hide any other fault in their messages."""

    def kept(blocks):
        return [block for block in blocks if block not in (GUARDED, CITED)]

    messages = [{**each, "content": kept(each["content"])} for each in request["messages"]]
    return {**request, "messages": messages, "system": kept(request["system"])}


def both_ways(request, plan):
    """What is sent, or None for both if the rules cannot read every message."""
    view, _ = plan.format.scan(request, plan.looks_deep)
    thorough = repair_scanned(request, plan, view, set(range(-2, len(request["messages"]) + 1)))
    if thorough.draft is None and not thorough.changes:
        return None, None
    return tuple(
        repr((each.request, each.counts)) for each in (repair_request(request, plan), thorough)
    )


def check(request, plan):
    """A client's shallow scan may miss what botocore refuses, as that brings on a deep one."""
    scanned, thorough = both_ways(request, plan)
    if scanned != thorough:
        is_shallow = plan.format is CONVERSE and not plan.looks_deep
        assert is_shallow and is_refused(request), "the scan needs a check for this fault"
    return thorough


@cache
def converse_shape():
    return new_client().meta.service_model.operation_model("Converse").input_shape


def is_refused(request):
    try:
        return ParamValidator().validate({"modelId": "m", **request}, converse_shape()).has_errors()
    except (AttributeError, TypeError):
        return True


def plan_for(format, deep, options=()):
    return Plan(format, dict(options), is_offline=False).knowing([Flag.LOOK_DEEP] if deep else [])


each_scan = pytest.mark.parametrize(
    ("format", "deep"), [(CONVERSE, True), (CONVERSE, False), (ANTHROPIC, False)]
)


@needs_current_botocore
@each_scan
def test_every_single_change_to_a_rich_request(format, deep):
    plan = plan_for(format, deep)
    rich = without_extras(RICH[format]) if deep else RICH[format]
    assert format.scan(rich, deep)[1] == set()
    repaired = 0
    for request in single_changes(rich, format):
        if not (isinstance(request, dict) and isinstance(request.get("messages"), list)):
            continue
        repaired += "Counter({" in str(check(request, plan))
    assert repaired > 500


@needs_current_botocore
@each_scan
def test_every_case(format, deep):
    bodies = [json.loads(json.dumps(case[1])) for case in test_invoke.CASES]
    for request in [case.request for case in CASES] if format is CONVERSE else bodies:
        check(request, plan_for(format, deep))


CAN_BE_ALWAYS = [name for name, rule in RULES.items() if rule.assumes is not None]


@needs_current_botocore
@pytest.mark.parametrize("deep", [False, True])
@given(requests(), st.sets(st.sampled_from(CAN_BE_ALWAYS), max_size=6), st.integers(0, 9))
def test_faults_among_sound_messages_with_any_rules_on(deep, request_, names, at):
    sound, messages = RICH[CONVERSE]["messages"][4:], request_["messages"]
    request = {**request_, "messages": [*sound, *messages[:at], *sound[1:], *messages[at:]]}
    check(request, plan_for(CONVERSE, deep, dict.fromkeys(names, "always")))


def test_a_gap_in_the_scan_does_not_disable_a_rule(bedrock, client, monkeypatch):
    bedrock_guard.install(rules={"plain-form": "off"})
    monkeypatch.setattr("bedrock_guard._request.scan._scan_messages", lambda *_: None)
    client.converse(modelId="m", messages=[U("q"), A("", "a"), U("q")])
    assert bedrock.requests[-1].request == req(U("q"), A("a"), U("q"))


@pytest.mark.parametrize("error", [None, "User messages cannot contain reasoning content"])
@given(requests())
def test_a_second_scan_spares_no_rule_that_had_work(error, request_):
    """Only many changes bring one on, so the history gets many blanks and thoughts."""
    many = [U("q", *[""] * 20), A(*[R()] * 20, "a")]
    request = {**request_, "messages": [*many, *request_["messages"]]}
    with mock.patch("bedrock_guard._engine.run._finished_if_sound", return_value=None):
        thorough = bedrock_guard.repair(request, error=error)
    assert bedrock_guard.repair(request, error=error) == thorough
