"""Never worse and Good neighbour: what the guard and its memory must not do to healthy calls."""

import copy
import json
import random

import pytest
from botocore.exceptions import ClientError
from hypothesis import given, settings
from hypothesis import strategies as st

import bedrock_guard
from bedrock_guard.testing.shapes import Refusal

from . import anthropic_notation as anthropic
from .cases.notation import (
    CLAUDE,
    CP,
    LLAMA,
    NOVA,
    NOVA_LITE,
    OPUS_4_8,
    PLAIN,
    PNG,
    SONNET_4_6,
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
from .support import blocks_in, errors_of, needs_current_botocore, new_client, on_wire, send

pytestmark = needs_current_botocore

TOOLS = {"toolConfig": {"tools": [spec()]}}
PREFILL = {"modelId": SONNET_4_6, **req(U("q"), A("so"))}
NO_CACHING = "You invoked an unsupported model or your request did not allow prompt caching."


def talk(client, history, *content, **fields):
    """One turn with the model that binds its signatures. The history gains both sides of it."""
    history.append(U(*content))
    history.append(
        client.converse(modelId=SONNET_5, messages=history, **fields)["output"]["message"]
    )
    return history


def thoughts(request):
    return blocks_in(request, "reasoningContent")


@pytest.fixture
def thinker(bedrock):
    bedrock.default_reply = [R(), {"text": "a"}]
    return bedrock


def test_a_summary_call_leaves_the_main_conversations_reasoning(thinker, client, reports):
    history = talk(client, talk(client, [], "one"), "two")
    client.converse(
        modelId=SONNET_5, messages=[*history, U("sum up")], system=[{"text": "Sum up."}]
    )
    assert not thoughts(thinker.requests[-1].request)
    thinker.requests.clear()
    talk(client, history, "three")
    assert errors_of(thinker) == [False]
    assert len(thoughts(thinker.last)) == 2


def test_a_fork_leaves_its_parents_reasoning_and_keeps_what_is_valid(thinker, client, reports):
    parent = talk(client, talk(client, [], "one"), "two")
    fork = [*parent[:2], U("edited"), parent[3]]
    thinker.requests.clear()
    talk(client, talk(client, fork, "three"), "four")
    assert errors_of(thinker) == [True, True, False, False]
    assert len(thoughts(thinker.last)) == 2
    talk(client, parent, "three")
    assert errors_of(thinker) == [False]
    assert thinker.last["messages"] == parent[:-1]


def test_a_second_worker_keeps_the_reasoning_of_an_open_tool_turn(thinker, client, reports):
    history = talk(client, talk(client, [], "one"), "two")  # signed with no tools
    thinker.reply([R(), use("a")])
    talk(client, history, "three", **TOOLS)
    bedrock_guard.uninstall()
    bedrock_guard.install()
    talk(client, history, res("a"), **TOOLS)
    assert thoughts(thinker.requests[-1].request) == thoughts({"messages": history[5:6]})


def test_a_signature_that_only_the_guard_made_stale_is_not_remembered(thinker, client):
    history = talk(client, [A("Hello")], "one")
    bedrock_guard.install()
    client.converse(modelId=SONNET_5, messages=[*history, U("two"), A("a prefill, which fails")])
    talk(client, history, "two")
    assert thinker.requests[-1].request["messages"] == history[:-1]


def test_a_stale_signature_after_a_lasting_fault_is_remembered(bedrock, client, reports):
    history = [U("", "q"), A(R("stale"), "a"), U("q")]
    client.converse(modelId=CLAUDE, messages=history)
    client.converse(modelId=CLAUDE, messages=[*history, A("b"), U("q")])
    assert errors_of(bedrock) == [True, True, False, False]


def test_a_signature_that_a_lasting_repair_made_stale_is_remembered(thinker, client, reports):
    history = talk(client, [U("q"), A(R(None), "x")], "one")
    history[0] = U("edited")
    talk(client, history, "two")
    thinker.requests.clear()
    talk(client, history, "three")
    assert errors_of(thinker) == [False]


def test_a_moving_cache_point_is_the_same_conversation(thinker, client, reports):
    history = [U("q"), A(R("stale"), "a"), U("q")]
    client.converse(modelId=CLAUDE, messages=[U("q", CP), *history[1:]])
    client.converse(modelId=CLAUDE, messages=[*history, A("b"), U("q", CP)])
    assert errors_of(thinker) == [True, False, False]


@pytest.mark.parametrize("operation", ["Converse", "ConverseStream", "in-stream"])
def test_switching_on_under_a_conversation_that_opens_with_a_greeting(operation, thinker, client):
    history, reports = talk(client, [A("Hello")], "one"), []
    thinker.requests.clear()
    thinker.reject_in_stream = operation == "in-stream"
    bedrock_guard.install(on_repair=reports.append)
    for _ in range(2):
        request = {"modelId": SONNET_5, "messages": [*history, U("two")]}
        send(client, request, "Converse" if operation == "Converse" else "ConverseStream")
    assert errors_of(thinker) == [True, False, False]
    assert thinker.last == on_wire(request)
    assert [(report.applied, report.succeeded) for report in reports] == [(False, True)]

    talk(client, history, "", "two")  # a real fault is still repaired, and nothing else is
    assert thinker.requests[-1].request["messages"] == [*history[:3], U("two")]


@pytest.mark.parametrize("operation", ["Converse", "ConverseStream", "in-stream"])
def test_if_its_own_request_fails_too_the_caller_gets_the_fault_that_is_left(
    operation, bedrock, client, reports
):
    bedrock.reject_in_stream = operation == "in-stream"
    bedrock.fail("The guardrail is missing.")
    request = {"modelId": PLAIN, **req(U("", "q"))}
    with pytest.raises(ClientError, match="guardrail is missing"):
        send(client, request, "Converse" if operation == "Converse" else "ConverseStream")
    assert errors_of(bedrock) == [True, True]
    assert bedrock.last == on_wire(request)
    assert (reports[0].applied, reports[0].succeeded) == (True, False)


@pytest.mark.parametrize(
    "forbidden",
    [
        req(U("q"), system=[""]),
        req(U("q"), A(use("a", "f!")), U(res("a"))),
        req(U("q"), tools=[spec("a.b")]),
    ],
)
def test_what_the_api_model_forbids_is_not_tried(forbidden, bedrock, client):
    bedrock_guard.install(rules={"plain-form": "off"})
    bedrock.fail("The guardrail is missing.")
    with pytest.raises(ClientError):
        client.converse(modelId=PLAIN, **forbidden)
    assert errors_of(bedrock) == [True]


def test_a_call_that_fails_teaches_nothing(bedrock, client, reports):
    request = {"modelId": CLAUDE, **req(U("q"), maxTokens=500)}
    bedrock.fail("Value 'The maximum tokens you requested exceeds the model limit of 1' is invalid")
    bedrock.fail("Another fault")
    with pytest.raises(ClientError):
        client.converse(**request)
    client.converse(**request)
    assert bedrock.requests[-1].request == on_wire(request)


@pytest.mark.parametrize(
    "event", ["before-parameter-build.bedrock-runtime", "before-call", "before-send"]
)
def test_a_rerouted_call_teaches_the_model_that_answered(event, bedrock, client, reports):
    def reroute(params=None, request=None, **_):
        if request:
            request.url = request.url.replace("example.plain-model", SONNET_4_6)
        elif "url" in params:
            params["url"] = params["url"].replace("example.plain-model", SONNET_4_6)
        else:
            params["modelId"] = SONNET_4_6

    rerouted = new_client()
    rerouted.meta.events.register(event, reroute)
    rerouted.converse(**{**PREFILL, "modelId": PLAIN})
    client.converse(**PREFILL)
    client.converse(**{**PREFILL, "modelId": PLAIN})
    assert errors_of(bedrock) == [True, False, False, False]
    assert bedrock.last == on_wire(PREFILL)


def test_nothing_is_learned_if_another_model_accepted(bedrock, client, reports):
    models = iter([SONNET_4_6, PLAIN])
    balanced = new_client()
    balanced.meta.events.register(
        "provide-client-params", lambda params, **_: params.update(modelId=next(models))
    )
    balanced.converse(**PREFILL)
    client.converse(**{**PREFILL, "modelId": PLAIN})
    assert errors_of(bedrock) == [True, False, False]
    assert bedrock.last == on_wire(PREFILL)


def calls_that_learn(client, bedrock, clock, times, request=PREFILL):
    found = []
    for clock.now in times:
        client.converse(**request)
        found += [clock.now] if any(errors_of(bedrock)) else []
    return found


def test_a_fact_that_is_learned_again_lasts_four_times_as_long(bedrock, client, reports, clock):
    learned = calls_that_learn(client, bedrock, clock, range(3600))
    assert learned == [0, 5, 25, 105, 425, 1025, 1625, 2225, 2825, 3425]


def test_calls_that_a_fact_would_not_change_say_nothing_about_it(bedrock, client, reports, clock):
    assert calls_that_learn(client, bedrock, clock, [0]) == [0]
    assert not calls_that_learn(client, bedrock, clock, [6], {**PREFILL, "messages": [U("q")]})
    assert calls_that_learn(client, bedrock, clock, [7, 26, 27]) == [7, 27]


@pytest.mark.parametrize("operation", ["Converse", "InvokeModel"])
def test_a_refusal_of_one_send_in_fifty_costs_few_calls_their_cache(
    operation, bedrock, client, reports, clock
):
    chance, kept = random.Random(0), 0
    marked = anthropic.body(anthropic.user(anthropic.text("q", cache_control=anthropic.MARK)))
    refusal = Refusal(NO_CACHING, "AccessDeniedException", 403)
    bedrock.judge = lambda _, body: (
        refusal if "cache" in str(body) and chance.random() < 0.02 else None
    )
    for clock.now in range(2000):
        if operation == "Converse":
            client.converse(modelId=CLAUDE, messages=[U("q", CP)])
        else:
            anthropic.invoke(client, CLAUDE, marked)
        kept += b"cache" in bedrock.requests[-1].body
    assert 0.85 <= kept / 2000 < 0.98


ECHO = "The maximum tokens you requested exceeds the model limit of 1"


def test_a_key_that_an_error_echoes_is_no_evidence(bedrock, client, reports):
    bedrock.fail(f"extraneous key [{ECHO}] is not permitted")
    with pytest.raises(ClientError):
        client.converse(modelId=CLAUDE, **req(U("q"), maxTokens=500, extra={ECHO: 1}))
    assert errors_of(bedrock) == [True]


@anthropic.each_format
@pytest.mark.parametrize("text", [ECHO, f"If {ECHO.lower()}, it is cut."])
def test_words_that_a_description_only_happens_to_hold_are_evidence(
    text, format, bedrock, client, reports
):
    bedrock.fail(f"{ECHO}. Try again.")
    for question in ("one", "another"):
        request = req(U(question), maxTokens=500, system=[text], tools=[spec(description=text)])
        anthropic.in_either_format(client, format, {"modelId": CLAUDE, **request})
    assert errors_of(bedrock) == [True, False, False]
    assert "500" not in str(bedrock.last)


def test_a_description_that_an_error_quotes_in_part_is_no_evidence(bedrock, client, reports):
    text = f"Say:\n{ECHO}. " + "And more. " * 50
    bedrock.fail(f"Value {json.dumps(text)[:100]}... is too long")
    with pytest.raises(ClientError):
        client.converse(modelId=CLAUDE, **req(U("q"), maxTokens=9, tools=[spec(description=text)]))
    assert errors_of(bedrock) == [True]


def test_a_chat_that_quotes_an_error_is_cured_and_teaches_no_other(bedrock, client, reports):
    bedrock.fail(ECHO)
    for text, limit in ((f"Why did I get: {ECHO}?", 1), ("q", 500)):
        client.converse(modelId=CLAUDE, **req(U(text), maxTokens=500))
        assert bedrock.requests[-1].request["inferenceConfig"] == {"maxTokens": limit}


@pytest.mark.parametrize(
    "history",
    [
        [U("q"), A(R("stale"), "a"), U("q")],
        [U("q"), A(use("a")), U(res("a", img("png", PNG[:200])))],
    ],
    ids=["conversation", "attachment"],
)
def test_other_facts_last_while_they_are_in_use(history, bedrock, client, reports, clock):
    for clock.now in (0, 3000, 6000, 9000, 20000):
        client.converse(modelId=CLAUDE, **req(*history))
    assert errors_of(bedrock) == [True, False, False, False, False, True, False]


# The same two promises, over sequences of calls. Each step changes one of a few conversations.

SAYINGS = [
    ["q", CP],
    ["q", " "],
    ["q", img()],
    ["q", img("png", PNG[:200])],
    ["q", doc()],
]
SETTINGS = [
    {},
    {"system": [{"text": "Sum up."}]},
    {"inferenceConfig": {"temperature": 0.5, "topP": 0.9}},
    {"inferenceConfig": {"topP": 0.9}},
    {"inferenceConfig": {"temperature": 1}, "additionalModelRequestFields": THINKING, **TOOLS},
    {"inferenceConfig": {"temperature": 0.5}, "additionalModelRequestFields": THINKING},
]
REPLIES = [["a"], [R(), use("a")], [use("a"), "t"], [R()], ["a", " "]]
MODELS = [CLAUDE, OPUS_4_8, LLAMA, NOVA, NOVA_LITE]


def mostly(usual, others, times=3):
    """A signature stays valid only while little changes, and the promises are about valid ones."""
    return [usual] * times * len(others) + others


STEP = {
    "conversation": range(3),
    "model": mostly(SONNET_5, MODELS, 2),
    "client": range(3),  # the last has no guard, like a worker not yet upgraded
    "saying": mostly(["q"], SAYINGS, 2),
    "ending": mostly([], [[A("so")], [S("s")]]),
    "settings": mostly(TOOLS, SETTINGS, 2),
    "reply": mostly([R(), "a"], REPLIES, 2),
    "twist": mostly(None, ["fork", "edit", "trim"], 4),
    "keeps_reply": mostly(True, [False], 2),  # or else it is a side call, such as a summary
    "wait": mostly(1, [400, 5000]),
}
# Drawn from a seed, because hypothesis's own draws would not keep to those odds.
sequences = st.randoms(use_true_random=True).map(
    lambda chance: [{key: chance.choice(STEP[key]) for key in STEP} for _ in range(15)]
)


@pytest.mark.parametrize("other_words", [False, True], ids=["known", "reworded"])
def test_both_promises_over_sequences_of_calls(other_words, bedrock, clock):
    bedrock.other_words = other_words
    clients = [new_client(), new_client(), new_client()]
    for client in clients[:2]:
        bedrock_guard.attach(client)

    def call(client, request):
        bedrock.requests.clear()
        try:
            return client.converse(**request)["output"]["message"], list(bedrock.requests)
        except ClientError:
            return None, list(bedrock.requests)

    @settings(max_examples=max(150, settings.default.max_examples // 10))
    @given(sequences)
    def check(sequence):
        bedrock_guard.uninstall()
        histories = [[], [A("Hello")], []]
        for step in sequence:
            clock.now += step["wait"]
            history = histories[step["conversation"]]
            if step["twist"] == "fork":
                history[:] = copy.deepcopy(histories[step["conversation"] - 1])
            elif step["twist"] == "edit":
                history[:1] = [U("edited")]
            elif step["twist"] == "trim":
                del history[:2]
            is_open = history and "toolUse" in str(history[-1])
            history.append(U(res("a")) if is_open else U(*step["saying"]))
            request = {
                "modelId": step["model"],
                "messages": history + step["ending"],
                **step["settings"],
            }
            bedrock.default_reply = A(*step["reply"])["content"]

            works, [unguarded] = call(clients[2], request)
            reply, sent = call(clients[step["client"]], request)
            if works:
                assert reply  # never worse
                assert thoughts(sent[-1].request) == thoughts(unguarded.request)
                with_no_memory = on_wire(bedrock_guard.repair(request).request)
                assert sent[0].request in (with_no_memory, unguarded.request)  # good neighbour
            repeats = len(sent) - len({received.body for received in sent})
            assert repeats <= other_words and len(sent) <= 13
            history[-1:] = [history[-1], reply] if reply and step["keeps_reply"] else []

    check()
