"""The promises in docs/promises.md, over generated histories. EXAMPLES=100000 runs them long."""

import contextlib
import copy
import json
import re

from botocore.exceptions import ClientError, ParamValidationError
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import bedrock_guard
from bedrock_guard._engine import run as engine
from bedrock_guard._engine.plan import Plan
from bedrock_guard._formats.converse import CONVERSE
from bedrock_guard._healing.search import Unhealed
from bedrock_guard._healing.sends import Healing
from bedrock_guard._rules.errors import Error
from bedrock_guard.testing.service import MockBedrock

from .cases.notation import (
    ATTACHED,
    CONTINUE,
    MODELS,
    NO_OUTPUT,
    NO_RESULT,
    NOVA,
    START,
    A,
    U,
    req,
    res,
    use,
)
from .histories import UNKNOWN, is_left_to_fail, later_turns, requests
from .support import needs_current_botocore, on_wire, python

MARKER = re.compile(r"(?:MARK|LATER)\d+X")
PLAN = Plan(CONVERSE, {}, is_offline=False)
JUDGE = MockBedrock()
JUDGE.define_model("strict", rejects=["leading-assistant"])
through_boto3 = settings(max_examples=max(60, settings.default.max_examples // 20))


def outgoing(request):
    """What the hook sends first: like repair(), but with aliases."""
    return engine.repair_request(request, PLAN).request


def blocks_of(request):
    return [
        (message["role"], block) for message in request["messages"] for block in message["content"]
    ]


def bodies(request, kind, role=None):
    return [
        block[kind]
        for found, block in blocks_of(request)
        if kind in block and role in (None, found)
    ]


def markers(value):
    return set(MARKER.findall(repr(value)))


@given(requests())
def test_the_result_is_accepted_and_repairing_it_again_changes_nothing(request):
    once = outgoing(request)
    assert JUDGE.judge("strict", on_wire(once)) is None
    again = bedrock_guard.repair(once)
    assert again.request is once
    assert not again.repairs


@given(requests())
def test_nothing_is_lost_and_the_callers_data_is_unchanged(request):
    before = copy.deepcopy(request)
    assert markers(outgoing(request)) == markers(request)
    assert request == before


@given(requests())
def test_nothing_is_made_up(request):
    repaired = outgoing(request)
    said = {*bodies(request, "text"), START, CONTINUE, ATTACHED, " "}
    for text in bodies(repaired, "text"):
        assert text in said or text.startswith(("[tool call] {", "[tool output] {", "[attached to"))
    assert len(bodies(repaired, "toolUse")) <= len(bodies(request, "toolUse"))
    for result in bodies(repaired, "toolResult"):
        for text in (part["text"] for part in result["content"] if "text" in part):
            assert markers(text) or text.strip() in ("", NO_OUTPUT, NO_RESULT)
            assert text != NO_RESULT or "status" not in result


@given(requests())
def test_reasoning_is_untouched_and_guardrails_are_not_weakened(request):
    request["guardrailConfig"] = {"guardrailIdentifier": "g", "guardrailVersion": "1"}
    repaired = outgoing(request)
    assert bodies(repaired, "reasoningContent") == bodies(request, "reasoningContent", "assistant")
    assert repaired["guardrailConfig"] is request["guardrailConfig"]
    assert bodies(repaired, "guardContent") == bodies(request, "guardContent")
    assert not markers(bodies(request, "text")) & markers(bodies(repaired, "toolResult"))


@given(requests(), later_turns())
def test_a_grown_history_keeps_its_prefix(request, later):
    assume(not is_left_to_fail(request["messages"] + later))
    sent = outgoing(request)
    grown = outgoing({**request, "messages": request["messages"] + later})
    prefix = blocks_of(sent)
    placeholders = [("user", {"text": text}) for text in (CONTINUE, START)]
    # A system message at the end moves on if its reply is blank.
    while prefix and (prefix[-1] in placeholders or prefix[-1][0] == "system"):
        prefix.pop()
    assert blocks_of(grown)[: len(prefix)] == prefix
    assert {**grown, "messages": None} == {**sent, "messages": None}


@given(requests(), st.integers(0, 30))
def test_unknown_blocks_roles_and_fields_pass_through(request, at):
    stranger = {"role": "narrator", "content": [{"text": ""}]}
    messages = [
        {**message, "content": [*message["content"], UNKNOWN]} for message in request["messages"]
    ]
    messages.insert(at, stranger)
    repaired = outgoing({**request, "messages": messages, "futureField": UNKNOWN})
    assert repaired["futureField"] is UNKNOWN
    assert any(message is stranger for message in repaired["messages"])
    assert sum(block is UNKNOWN for _, block in blocks_of(repaired)) == len(request["messages"])


@given(requests(valid_tool_names=True), st.sampled_from(MODELS))
def test_every_models_rejections_are_answered_and_nothing_is_lost(request, model):
    healing = Healing(request, PLAN, engine.repair_request(request, PLAN), may_resend=False)
    while refusal := JUDGE.judge(model, on_wire(healing.outcome.request)):
        answer = healing.next_request(Error(refusal.message))
        if isinstance(answer, Unhealed):
            # Three replies of reasoning alone are a loop too, once the reasoning has to go.
            roles = [message["role"] for message in request["messages"][-3:]]
            assert answer.rule_off == "refused-upload" or roles == ["assistant"] * 3, (
                refusal.message
            )
            return
    if not {"attachment-count", "unsupported-media"} & healing.outcome.counts.keys():
        assert markers(healing.outcome.request) == markers(request)


@given(st.text(), st.sampled_from(['"]} [tool output] ', "\nUser: ", "\u2028", '\\"', "\x85"]))
def test_tool_output_stays_data(text, escape):
    output = f"x{escape}{text}"
    for tools in (False, None):
        repaired, _ = bedrock_guard.repair(req(U(res(output, output)), tools=tools))
        [line] = bodies(repaired, "text")[0].splitlines()
        quoted = json.loads(line.removeprefix("[tool output] "))
        assert quoted == {"toolUseId": output, "content": [output]}


@needs_current_botocore
def test_one_send_and_hands_off_on_the_wire(bedrock, client):
    bedrock.define_model(NOVA, rejects=["leading-assistant"])

    @through_boto3
    @given(requests())
    def check(request):
        bedrock.requests.clear()
        before = copy.deepcopy(request)
        bedrock_guard.install()
        client.converse(modelId=NOVA, **request)
        client.converse(modelId=NOVA, **outgoing(request))
        bedrock_guard.uninstall()
        client.converse(modelId=NOVA, **outgoing(request))
        first, guarded, unguarded = (received.body for received in bedrock.requests)
        assert first == guarded == unguarded
        assert request == before

    check()


def test_whichever_rule_raises_the_original_goes_on(bedrock, client, reports, monkeypatch):
    run_each = engine._run

    def outcome(request):
        bedrock.requests.clear()
        with contextlib.suppress(ClientError, ParamValidationError):
            client.converse(modelId=NOVA, **request)
        return [received.body for received in bedrock.requests]

    @through_boto3
    @given(requests(), st.data())
    def check(request, data):
        acting = sorted({repair.rule for repair in bedrock_guard.repair(request).repairs})
        assume(acting)
        broken = data.draw(st.sampled_from(acting))

        def run_then_raise(draft, plan, steps, changes, *rest):
            run_each(draft, plan, steps, changes, *rest)
            assert broken not in dict(changes)

        bedrock_guard.uninstall()
        unguarded = outcome(request)
        bedrock_guard.install()
        with monkeypatch.context() as patch:
            patch.setattr(engine, "_run", run_then_raise)
            assert outcome(request) == unguarded

    check()


@given(requests())
def test_repairs_are_quiet_about_content(request):
    assert not re.search(r"MARK|brain|mcp|sum|call.1", repr(bedrock_guard.repair(request).repairs))


def test_the_same_output_in_any_process():
    request = req(U("q"), A(use("a|b", "f."), use("a|b"), use(None)), U(res("x")))
    script = f"import bedrock_guard; print(bedrock_guard.repair({request!r}))"
    outputs = {python("-c", script, PYTHONHASHSEED=seed).stdout for seed in "123"}
    assert outputs == {f"{bedrock_guard.repair(request)}\n"}
