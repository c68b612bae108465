"""What a system message orders still holds after a repair, or else the call fails."""

import pytest
from botocore.exceptions import ClientError
from hypothesis import assume, given

import bedrock_guard
from bedrock_guard.testing import MockBedrock

from . import anthropic_notation as a
from .cases.notation import PLAIN, A, S, U, allow, ban, req, res, spec, use
from .histories import is_left_to_fail, requests
from .support import errors_of, needs_current_botocore, on_wire

pytestmark = needs_current_botocore

TOOLS = [spec("pay"), spec("f")]
MISPLACED = "messages.1: role 'system' must follow a 'user' message"
each_wording = pytest.mark.parametrize("other_words", [False, True], ids=["known", "reworded"])


@each_wording
@a.each_format
@pytest.mark.parametrize("tools", [TOOLS, TOOLS[:1], TOOLS[1:]], ids=["one", "all", "gone"])
def test_a_removed_tool_is_not_offered_again(tools, format, other_words, bedrock, client, reports):
    bedrock.define_model(PLAIN, rejects=["system-message"])
    bedrock.other_words = other_words
    request = req(U("q"), A(use("a", "pay")), U(res("a")), S(ban("pay")), tools=tools)
    a.in_either_format(client, format, {"modelId": PLAIN, **request})
    sent = bedrock.requests[-1].request
    assert "pay" not in str(sent.get("tools") or sent.get("toolConfig"))


def test_an_added_tool_is_no_longer_deferred(bedrock, client, reports):
    bedrock.define_model(PLAIN, rejects=["system-message"])
    body = a.from_converse(req(U("q"), S(allow("f"))))
    a.invoke(client, PLAIN, {**body, "tools": [a.tool(name, defer_loading=True) for name in "fg"]})
    assert bedrock.requests[-1].request["tools"] == [a.tool("f"), a.tool("g", defer_loading=True)]


DEFINED = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": a.tool("g")}}
ON_A_SERVER = {"type": "tool_removal", "tool": {"type": "mcp_tool_reference", "name": "f"}}
REMOVED = {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "f"}}


@each_wording
@pytest.mark.parametrize("is_first", [False, True])
@pytest.mark.parametrize(
    ("message", "fields"),
    [
        ({**a.system("s"), "clear_at": "next_user_message"}, {}),
        ({**a.system(), "output_config": {"effort": "low"}}, {}),
        (a.system(DEFINED), {}),
        (a.system(ON_A_SERVER), {}),
        (a.system(REMOVED), {"tool_choice": {"type": "tool", "name": "f"}}),
    ],
)
def test_what_text_cannot_do_fails(
    message, fields, is_first, other_words, bedrock, client, reports
):
    bedrock.define_model(PLAIN, rejects=["system-message"])
    bedrock.other_words = other_words
    messages = [message, a.user("q")] if is_first else [a.user("q"), message]
    with pytest.raises(ClientError, match="system message"):
        a.invoke(client, PLAIN, a.body(*messages, tools=[a.tool()], **fields))
    assert errors_of(bedrock) == [True]


@pytest.mark.parametrize("key", ["clear_at", "output_config"])
def test_a_directive_is_no_extra_key(key):
    body = a.body(a.user("q"), {**a.system("s"), key: "set"})
    error = f"messages.1.{key}: Extra inputs are not permitted"
    assert bedrock_guard.repair(body, error=error).request is body


@a.each_format
def test_with_no_later_user_turn_it_is_left_to_fail(format, bedrock, client, reports):
    bedrock.define_model(PLAIN, rejects=["system-position"])
    with pytest.raises(ClientError, match="must follow"):
        a.in_either_format(client, format, {"modelId": PLAIN, **req(U("q"), A("a"), S("s"))})
    assert errors_of(bedrock) == [True]


def test_in_a_body_only_the_misplaced_one_moves(bedrock, client, reports):
    bedrock.define_model(PLAIN, rejects=["system-position"])
    searched = a.assistant({"type": "web_search_tool_result", "tool_use_id": "s", "content": []})
    effort = {**a.system(), "output_config": {"effort": "low"}}
    fine = [effort, a.user("q"), searched, a.system("fine"), a.assistant("a"), effort]
    a.invoke(client, PLAIN, a.body(*fine, a.system("late"), a.user("q")))
    assert bedrock.requests[-1].request["messages"] == [*fine, a.user("q"), a.system("late")]


def test_a_cleared_message_never_comes_back_into_force():
    cleared, error = {**a.system("one turn"), "clear_at": "next_user_message"}, MISPLACED
    body = a.body(a.user("q"), cleared, a.user("z"))
    assert bedrock_guard.repair(body, error=error).request is body
    body = a.body(a.user("q"), cleared, a.assistant(), a.user("z"))
    assert bedrock_guard.repair(body).request["messages"] == [a.user("q"), a.user("z")]


def test_messages_that_open_a_history_keep_their_order():
    opening = [S("first", ban()), S("second")]
    moved, _ = bedrock_guard.repair(req(*opening, U("q"), tools=TOOLS), error=MISPLACED)
    assert moved["messages"] == [U("q"), *opening]


def test_old_turns_that_remove_a_tool_outlast_an_overflow():
    old = [A("a" * 999), U("q" * 999)]
    request = req(U("q"), *old, S(ban("pay")), *old * 9, tools=TOOLS)
    rules = {"context-overflow": "on-rejection"}
    cut, _ = bedrock_guard.repair(
        request, rules=rules, error="prompt is too long: 9 tokens > 5 maximum"
    )
    assert S(ban("pay")) in cut["messages"] and len(cut["messages"]) < 15


JUDGE = MockBedrock()
JUDGE.define_model("m", rejects=["system-position"])


@given(requests(valid_tool_names=True))
def test_no_repair_strands_one_and_none_changes_its_role(request):
    """Each history gets a system message wherever one may stand."""
    spoken = [each for each in request["messages"] if each["role"] != "system"]
    assume(spoken and not is_left_to_fail(spoken))
    placed = []
    for message, following in zip(spoken, [*spoken[1:], A()], strict=True):
        is_a_place = (message["role"], following["role"]) == ("user", "assistant")
        placed += [message, S("order")] if is_a_place else [message]
    sent = bedrock_guard.repair({**request, "messages": placed}).request
    assert JUDGE.judge("m", on_wire(sent)) is None
    assert sent["messages"].count(S("order")) == placed.count(S("order"))
