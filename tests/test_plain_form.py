"""Errors in words that no rule knows."""

import contextlib
import copy
import json
import re
from functools import partial

import pytest
from botocore.exceptions import ClientError
from hypothesis import assume, given, settings

import bedrock_guard
from bedrock_guard.testing.shapes import FROM_MODEL, Refusal

from . import anthropic_notation as anthropic
from . import test_invoke
from .anthropic_notation import each_format, in_either_format
from .cases import CASES
from .cases.notation import (
    CLAUDE,
    CONTINUE,
    CP,
    FROM_TOOL,
    LLAMA,
    PLAIN,
    SONNET_5,
    THINKING,
    A,
    R,
    S,
    U,
    doc,
    img,
    req,
    res,
    spec,
    use,
)
from .histories import requests
from .support import blocks_in, errors_of, needs_current_botocore
from .test_promises import markers

pytestmark = needs_current_botocore

SETTINGS = {
    *("sampling", "max-tokens", "stop-sequences", "thinking-type", "thinking-missing"),
    *("forced-tool-choice", "strict-tools", "schema-root-union", "unknown-setting"),
    "strict-false",
}
# The plain form changes no attachment's content, and no block of a kind that it does not know.
CONTENT = {
    *("document-format", "refused-attachment", "unsupported-media", "attachment-count"),
    "tool-reference",
}
MOVES = "The last message, a system message, or an assistant's tool call takes only text."
BESIDE = req(U("q", CP), A(R(), use("a")), U(res("a"), "and?"))
EVERYTHING = {
    "modelId": PLAIN,
    **req(
        U("Write the final message, with an image of the system.", CP),
        U("And this."),
        S("Be brief."),
        A(R(), "Let me see.", use("a")),
        U(res("a", img(), doc("page", "pdf"))),
        A("SELECT"),
    ),
}


def after_a_tool(*output):
    return req(U("q"), A(use("a")), U(res("a", *output)))


@pytest.fixture(autouse=True)
def reworded(bedrock):
    bedrock.other_words = True


def check_a_reworded_fault(rules, call, bedrock):
    """A fault in the history is cured. One in a setting reaches the caller."""
    try:
        call()
    except ClientError as error:
        first = bedrock.requests[0].error
        assert error.response["Error"]["Message"] == first or "thinking-missing" in rules
        assert rules & (SETTINGS | CONTENT), "add this rule to plain_form.py, or to a set above"
    else:
        assert not rules & SETTINGS
        cured = bedrock.requests[-1].body
        assert len(errors_of(bedrock)) <= 5
        call()
        assert bedrock.requests[-1].body == cured


@pytest.mark.parametrize("case", [c for c in CASES if c.resends], ids=lambda case: case.name)
def test_each_case_in_converse(case, bedrock, client, reports):
    if case.rejects:
        bedrock.define_model(case.model, rejects=case.rejects)
    request = {"modelId": case.model, **copy.deepcopy(case.request)}
    check_a_reworded_fault(set(case.rules.split()), lambda: client.converse(**request), bedrock)


@pytest.mark.parametrize("case", test_invoke.CASES, ids=lambda case: case[0])
def test_each_case_in_an_anthropic_body(case, bedrock, client, reports):
    rules, body, _, model = (*case, CLAUDE)[:4]
    if "." not in model:
        bedrock.define_model(model, rejects=[model])
    call = partial(anthropic.invoke, client, model, body)
    check_a_reworded_fault(set(rules.split()), call, bedrock)


def refuse(bedrock, error, is_earned=lambda body: True):
    bedrock.judge = lambda _, body: Refusal(error) if is_earned(json.dumps(body)) else None


def bodies_sent(bedrock):
    return [received.body.decode() for received in bedrock.requests]


@each_format
@pytest.mark.parametrize(
    "error",
    [
        "The provided model identifier is invalid.",
        "Invocation of model ID moonshot.kimi-k2-thinking with on-demand throughput is refused.",
        "arn:aws:iam::123456789012:role/app may not use this profile.",
        "Value 'a message with a turn' is not a tag.",
        "This request has been blocked by our content filters.",
        FROM_MODEL + "The assistant's tool call in the last message violates our usage policy.",
        FROM_MODEL + "messages.1: flagged by the safety system",
        FROM_MODEL + '{"code": "content_filter", "param": "messages"}',
        "The guardrail did not accept this conversation.",
    ],
)
def test_an_error_that_does_not_point_at_the_history_costs_no_send(
    error, format, bedrock, client, reports
):
    refuse(bedrock, error)
    with pytest.raises(ClientError) as raised:
        request = {**EVERYTHING, "system": [{"text": "a message with a turn"}]}
        in_either_format(client, format, request)
    assert raised.value.response["Error"]["Message"] == error
    assert len(bedrock.requests) == 1


# What stands in a body once each step has been taken.
STEPS = {
    "continue": lambda body: "[continue]" in body,
    "system": lambda body: "[system message]" in body,
    "image": lambda body: "[the image from this tool result" in body,
    "document": lambda body: "[the document from this tool result" in body,
    "cache": lambda body: "cache" not in body,
    "reasoning": lambda body: "hmm" not in body,
}


@each_format
@pytest.mark.parametrize(
    ("error", "steps"),
    [
        (FROM_MODEL + "Something odd happened.", ""),
        ("messages.0: content blocks could not be processed", ""),
        ("messages.0: got 'Write the final message, with an image of the system.'", ""),
        ("The final message may not be the assistant's.", "continue"),
        ("No prefill here.", "continue"),
        ("The role system is unknown.", "system"),
        ("A tool result may not hold an image.", "image"),
        ("A tool result may not hold a document.", "document"),
        ("A tool message takes only text.", "image document"),
        ("Caching is not available.", "cache"),
        ("messages.1.reasoning_content: Extra inputs are not permitted", "reasoning"),
    ],
)
def test_a_step_beyond_the_shape_needs_its_subject(error, steps, format, bedrock, client, reports):
    refuse(bedrock, error)
    with pytest.raises(ClientError, match=re.escape(error)):
        in_either_format(client, format, EVERYTHING)
    first, repeated, reshaped, *further = bodies_sent(bedrock)
    assert first == repeated != reshaped
    assert "[the assistant said" not in reshaped
    taken = [{name for name in STEPS if STEPS[name](body)} for body in (reshaped, *further)]
    assert taken[0] == set(steps.split()) - {"cache", "reasoning"}
    assert taken[-1] == set(steps.split())


@each_format
def test_each_attachment_that_leaves_a_result_is_labelled(format, bedrock, client, reports):
    bedrock.fail("A tool message takes only text.")
    page = doc("page", "pdf")
    in_either_format(client, format, {"modelId": PLAIN, **after_a_tool(img(), page)})
    sent = bedrock.requests[-1].request
    *_, before_image, image, before_page, page = sent["messages"][-1]["content"]
    assert before_image["text"] == before_page["text"] == FROM_TOOL
    assert "image" in str(image)[:20] and "document" in str(page)[:20]


@each_format
@pytest.mark.parametrize("error", ["messages: odd", "Caching is not ready"])
def test_a_passing_error_is_not_remembered(error, format, bedrock, client, reports):
    opening = [U("hi", CP), U("q")]
    bedrock.fail(error, times=2 if "Caching" in error else 1)
    for history in (opening, opening, [*opening, A("a"), U("q")]):
        in_either_format(client, format, {"modelId": PLAIN, **req(*history)})
    *_, cured, same, later = bedrock.requests
    assert cured.body != same.body == bedrock.requests[0].body
    assert len(later.request["messages"]) == 4 and b"cache" in later.body


def test_nor_is_it_held_against_the_repairs_that_were_sent(bedrock, client, reports):
    bedrock.fail("messages: odd")
    for _ in range(2):
        client.converse(modelId=CLAUDE, messages=[A("Hello"), U("q")])
    repaired, own, again = bodies_sent(bedrock)
    assert again == repaired != own


@each_format
def test_signed_reasoning_is_first_sent_again_unchanged(format, bedrock, client, reports):
    bedrock.fail("messages: odd")
    in_either_format(client, format, {"modelId": CLAUDE, **BESIDE})
    first, second = bodies_sent(bedrock)
    assert first == second


@each_format
def test_the_reasoning_of_an_open_tool_turn_is_spared(format, bedrock, client, reports):
    history = [U("q"), A(R("stale"), "a"), U("do it"), A(R(), use("a")), U(res("a"))]
    request = req(*history, extra=THINKING, maxTokens=2000)
    in_either_format(client, format, {"modelId": CLAUDE, **request})
    assert bodies_sent(bedrock)[-1].count("hmm") == 1


def test_what_the_plain_form_made_stale_is_not_remembered(bedrock, client, reports):
    bedrock.other_words, bedrock.default_reply = False, [R(), {"text": "a"}]
    history = [U("one"), U("two")]
    history += [client.converse(modelId=SONNET_5, messages=history)["output"]["message"], U("q")]
    bedrock.fail("messages: odd", times=2)
    for _ in range(2):
        client.converse(modelId=SONNET_5, messages=history)
    assert not blocks_in(bedrock.requests[-2].request, "reasoningContent")
    assert bedrock.requests[-1].request["messages"] == history


@pytest.mark.parametrize(
    ("second", "seen"),
    [
        ("messages: still odd", "messages: odd"),
        ("Something else", "messages: odd"),
        ("Input is too long for requested model.", "Input is too long"),
        ("Blocked by a filter", "Blocked by a filter"),
    ],
)
def test_which_error_the_caller_gets(second, seen, bedrock, client, reports):
    bedrock.fail("messages: odd")
    bedrock.fail(second)
    with pytest.raises(ClientError, match=seen):
        client.converse(modelId=PLAIN, messages=[U("one"), U("two")])
    assert errors_of(bedrock) == [True, True]


def test_the_next_error_is_read_like_any_other(bedrock, client, reports, caplog):
    for error in ("messages: odd", "`temperature` is deprecated for this model", "No prefill"):
        bedrock.fail(error)
    client.converse(modelId=PLAIN, **req(U("one"), U("two"), A("so"), temperature=0))
    assert errors_of(bedrock) == [True, True, True, False]
    assert bedrock.last == {**req(U("one", "two"), A("so"), U(CONTINUE)), "inferenceConfig": {}}
    assert caplog.text.count("Please report the error's text") == 1


@pytest.mark.parametrize(
    "error",
    [
        "Input is too long for requested model.",
        "prompt is too long",
        "This model's maximum context length is 8192 tokens.",
        "Too many input tokens.",
        "This model doesn't support the image content block",
    ],
)
def test_an_error_for_a_rule_that_is_off_reaches_the_caller_at_once(
    error, bedrock, client, reports
):
    bedrock.fail(error)
    with pytest.raises(ClientError, match=error):
        client.converse(modelId=PLAIN, **req(U("q", img()), *BESIDE["messages"][1:]))
    assert errors_of(bedrock) == [True]


@pytest.mark.parametrize("off", ["plain-form", "content-beside-result"])
def test_a_rule_that_is_off_is_no_part_of_it(off, client):
    bedrock_guard.install(rules={off: "off"})
    with pytest.raises(ClientError):
        client.converse(modelId=LLAMA, **req(U("q"), A(use("a")), U(res("a"), "and?")))


def test_it_touches_no_setting_schema_or_attachment():
    cut = {"document": {**doc()["document"], "source": {"text": "\ud83d"}}}
    schema = {"type": "object", "oneOf": [{}], "title": "\ud83d"}
    request = req(U("\ud83d", cut), tools=[spec(schema=schema)], extra=THINKING, temperature=0.5)
    repaired, _ = bedrock_guard.repair(request, error=MOVES)
    assert repaired == {**request, "messages": [U("\ufffd", cut)]}


@given(requests())
def test_the_first_step_loses_nothing_and_is_settled(request):
    assume([message["role"] for message in request["messages"][-3:]] != ["assistant"] * 3)
    general = bedrock_guard.repair(request).request
    plain, _ = bedrock_guard.repair(request, error=MOVES)
    assert markers(plain) == markers(request)
    for kind in ("reasoningContent", "image", "document", "guardContent"):
        assert len(blocks_in(plain, kind)) == len(blocks_in(general, kind))
    assert bedrock_guard.repair(plain, error=MOVES).request is plain


@pytest.mark.parametrize("version", [3, 13])
def test_mistrals_own_validators_take_every_healed_history(version, bedrock, client, reports):
    """Mistral's validator, and not Bedrock: nobody here wrote its rules or its words."""
    mistral = pytest.importorskip("tests.mistral")
    bedrock.judge = lambda _, body: (text := mistral.objection(body, version)) and Refusal(text)
    needed_it = []

    @settings(max_examples=max(250, settings.default.max_examples))
    @given(requests())
    def check(request):
        bedrock.requests.clear()
        is_a_loop = [message["role"] for message in request["messages"][-3:]] == ["assistant"] * 3
        with contextlib.suppress(*[ClientError] * is_a_loop):
            client.converse(modelId=PLAIN, **request)
        needed_it.append(len(bedrock.requests) > 1)

    check()
    assert sum(needed_it) > 50
