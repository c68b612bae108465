"""The twin: plays a program over many turns and workers, with the guard and without, and compares.

A script is drawn from its seed, and printed if it fails. EXAMPLES=20000 plays more of them.
"""

import ast
import copy
import json
import os
import random
import re
from functools import partial
from typing import NamedTuple

import pytest
from botocore.exceptions import ClientError

import bedrock_guard
from bedrock_guard._healing import memory
from bedrock_guard._shared import Recent
from bedrock_guard.testing import MockBedrock
from bedrock_guard.testing.claude_messages import as_converse
from bedrock_guard.testing.shapes import FROM_MODEL, Refusal

from .anthropic_notation import from_converse
from .cases.notation import CLAUDE, CP, SONNET_5, A, R, S, U, ban, doc, req, res, spec, use
from .support import blocks_in, needs_current_botocore, new_client
from .test_streams import blocking, on_a_loop

SEEDS = int(os.environ.get("EXAMPLES", "300"))
BATCHES = 10
TURNS = 14  # two tenants take them in turn
SECONDS_A_TURN = 3

CHAT, TIDY_CHAT = "a chat that stores a failed turn", "a chat that does not"
LOOP, BATCH, LOSSY = "a tool loop", "a batch with a prefill", "an app that loses its results"

TOOLS = [spec(), spec("pay")]
FILTERED = "This request has been blocked by our content filters."
PASSING = {
    "a filter, once": {"message": FILTERED},
    "throttling": {"message": "Slow down", "code": "ThrottlingException", "status": 429},
    "a 503": {"message": "Try again", "code": "ServiceUnavailableException", "status": 503},
    "unknown words, once": {"message": "messages: could not be processed"},
    "unknown words about caching, once": {"message": "messages: the cache is not ready"},
}
# An error that no rule may answer, and whether a request earns it.
LASTING = {
    "a filter that skips tool results": (FILTERED, lambda sent: "Let me see." in texts_of(sent)),
    "a wrong model id": ("The provided model identifier is invalid.", lambda sent: True),
    "unknown words about any page": ("messages: unreadable", lambda sent: "document" in str(sent)),
    "an error about something else": (
        FROM_MODEL + "messages.0: could not be processed",
        lambda sent: sent["messages"][-1]["role"] == "assistant",
    ),
}
# Each is put into the history, ahead of the user's next message.
FAULTS = {
    "a blank reply": [U("well?"), A("")],
    "a made-up tool": [U("well?"), A(use("x", "brain</arg_value>" * 20)), U(res("x")), A("No.")],
    "an interrupted call": [U("well?"), A(use("x"))],
    "a result with no call": [U(res("x", "SECRET", doc("x", "pdf"))), A("No.")],
}
EDIT = "an edit of the first message"
QUIRKS = ["system-message", "temperature-with-top-p", "content-beside-result"]

EVENT_NAMES = ["", ".bedrock-runtime", ".*.*", ".bedrock-runtime.{}"]  # after the event's own


def redact(value):
    """As a redactor does, it knows where secrets are: in results, and not in plain text."""
    if isinstance(value, dict) and ("toolResult" in value or "tool_use_id" in value):
        return ast.literal_eval(repr(value).replace("SECRET", "[hidden]"))
    if isinstance(value, dict):
        return {key: redact(item) for key, item in value.items()}
    return list(map(redact, value)) if isinstance(value, list) else value


def handle(script, params, **_):
    request = json.loads(params["body"]) if "body" in params else params
    if script.handler == "a redactor":
        request["messages"] = redact(request["messages"])
    elif script.handler == "a router":
        params["modelId"] = "m"
    elif script.handler == "one that supplies tools" and "body" not in params:
        request["toolConfig"] = {"tools": TOOLS}
    if "body" in params:
        params["body"] = json.dumps(request)


CHOICES = {
    "program": [CHAT, TIDY_CHAT, LOOP, LOOP, BATCH, LOSSY],
    "event": [None, None, *PASSING, *LASTING, *FAULTS, EDIT, EDIT, *QUIRKS],
    "at": range(8),  # the turn of the event
    "bans_a_tool": [False, True],
    "workers": [1, 2, 3, 4],
    "new_clients": [False, False, True],
    "format": ["converse", "anthropic"],
    "streams": [False, True],
    "rejects_in_stream": [False, True],
    "is_on_a_loop": [False, False, True],
    "handler": [None, "a redactor", "a router", "one that supplies tools"],
    "event_name": EVENT_NAMES,
}
Script = NamedTuple("Script", [(name, object) for name in CHOICES])


class Turn(NamedTuple):
    request: dict
    sends: list
    error: tuple | None  # its type and text
    reply: str


def in_converse(body):
    return as_converse(body) if "anthropic_version" in body else body


def texts_of(request):
    return [block.get("text") for each in request["messages"] for block in each["content"]]


def calls_in(message):
    return [block["toolUse"] for block in message["content"] if "toolUse" in block]


# The program

METHODS = {
    ("converse", False): "converse",
    ("converse", True): "converse_stream",
    ("anthropic", False): "invoke_model",
    ("anthropic", True): "invoke_model_with_response_stream",
}


def next_request(script, history, number):
    """Adds the user's side of a turn to the history."""
    calls = calls_in(history[-1]) if history else []
    if script.program == BATCH:
        return req(U(f"Row {number} as SQL?"), A("SELECT"), tools=TOOLS, temperature=1)
    if script.event == EDIT and script.at <= number and history:
        history[0] = U("edited")
    if not calls:
        if script.event in FAULTS and script.at <= number and "well?" not in str(history):
            history += copy.deepcopy(FAULTS[script.event])
        history.append(U(f"Turn {number}" if history else "hi"))
    elif script.program == LOOP:
        page = doc(f"page {number}", "pdf")
        history.append(U(res(calls[0]["toolUseId"], "SECRET", page), "Go on."))
    messages = [*history[:-1], {**history[-1], "content": [*history[-1]["content"], CP]}]
    if script.bans_a_tool:
        messages.insert(1, S(ban("pay")))
    thinking = {"thinking": {"type": "adaptive"}} if script.program == LOOP else None
    return req(*messages, tools=TOOLS, system=["Help."], extra=thinking, temperature=1)


def reply_to(script, number):
    calls = script.program == LOSSY or (script.program == LOOP and number % 6 < 4)
    thought = [R()] if script.program == LOOP else []
    return A(*thought, *(["Let me see.", use(f"tooluse_{number}")] if calls else ["Done."]))


def call(script, client, request):
    """All of the reply, as text."""
    model_id = "alias" if script.handler == "a router" else "m"
    if script.format == "anthropic":
        arguments = {"body": json.dumps(from_converse(request))}
    elif script.handler == "one that supplies tools":
        arguments = {key: value for key, value in request.items() if key != "toolConfig"}
    else:
        arguments = request
    reply = getattr(client, METHODS[script.format, script.streams])(modelId=model_id, **arguments)
    if not script.streams:
        return str(reply["body"].read() if "body" in reply else reply)
    stream = reply.get("stream") or reply["body"]
    has_waited = stream._raw_stream.tell() > 0
    return f"{'waited ' * has_waited}{list(stream)}"


# The deployment


class World:
    def __init__(self, bedrock, clock, monkeypatch):
        self.bedrock, self.clock, self.monkeypatch = bedrock, clock, monkeypatch

    def new_client(self, script):
        client = new_client(retries={"total_max_attempts": 1})
        operation = client.meta.method_to_api_mapping[METHODS[script.format, script.streams]]
        name = "before-parameter-build" + script.event_name.format(operation)
        if script.handler:
            client.meta.events.register(name, partial(handle, script))
        return client

    def set_up_bedrock(self, script):
        like = SONNET_5 if script.program == LOOP else CLAUDE
        self.bedrock.define_model("m", like=like, rejects={script.event} & {*QUIRKS})
        self.bedrock.reject_in_stream = script.rejects_in_stream
        text, is_earned = LASTING.get(script.event, ("", lambda sent: False))

        def judge(model_id, body):
            usual = MockBedrock.judge(self.bedrock, model_id, body)
            return Refusal(text) if is_earned(in_converse(body)) else usual

        self.bedrock.judge = judge

    def take_turn(self, script, request):
        self.bedrock.requests.clear()
        client = self.new_client(script) if script.new_clients else self.client
        how = on_a_loop if script.is_on_a_loop else blocking
        try:
            error, reply = None, how(call, script, client, copy.deepcopy(request))
        except ClientError as raised:
            error, reply = (type(raised).__name__, raised.response["Error"]["Message"]), ""
        return Turn(request, list(self.bedrock.requests), error, reply)

    def play(self, script, is_guarded):
        bedrock_guard.uninstall()
        if is_guarded:
            bedrock_guard.install()
        self.set_up_bedrock(script)
        self.client = self.new_client(script)
        memories = [Recent(memory.MAX_ENTRIES, len) for _ in range(script.workers)]
        histories, turns, chance = [[], []], [], random.Random(0)
        for number in range(TURNS):
            self.clock.now += SECONDS_A_TURN
            self.monkeypatch.setattr(memory, "_table", chance.choice(memories))
            history, reply = histories[number % 2], reply_to(script, number)
            length = len(history)
            request = next_request(script, history, number)
            if script.event == "temperature-with-top-p":
                request["inferenceConfig"]["topP"] = 0.9
            if script.event in PASSING and number == script.at:
                self.bedrock.fail(**PASSING[script.event])
            self.bedrock.default_reply = reply["content"]
            turns.append(turn := self.take_turn(script, request))
            if not turn.error:
                signed = re.search(r"bound\.[\w.]+", turn.reply)
                history.append(A(R(signed[0]), *reply["content"][1:]) if signed else reply)
            elif script.program != CHAT:
                del history[length:]
        return turns

    def unguarded(self, script, request):
        bedrock_guard.uninstall()
        return self.take_turn(script, request)


# What must hold


def bytes_of(turn):
    return [sent.body for sent in turn.sends]


def a_healthy_program_cannot_tell(world, script, plain, guarded):
    for without, turn in zip(plain, guarded, strict=True):
        if without.error:
            return
        assert (bytes_of(turn), turn.error) == (bytes_of(without), None)
        assert not (script.is_on_a_loop and turn.reply.startswith("waited"))


def a_lasting_error_reaches_the_caller(world, script, plain, guarded):
    if script.event in LASTING and script.program != LOSSY:
        for turn in guarded:
            without = world.unguarded(script, turn.request)
            if without.error and without.error[1] == LASTING[script.event][0]:
                assert turn.error == without.error
                is_about_the_history = "messages" in without.error[1]
                assert len(turn.sends) == 1 or is_about_the_history


def a_passing_error_leaves_no_trace(world, script, plain, guarded):
    if script.event in PASSING and script.program != LOSSY:
        for turn in guarded[script.at + 2 :]:
            assert bytes_of(turn) == bytes_of(world.unguarded(script, turn.request))


def a_fault_ends_no_conversation(world, script, plain, guarded):
    if script.event in (*FAULTS, EDIT, *QUIRKS) and script.program != LOSSY:
        errors = [turn.error[0] for turn in guarded if turn.error]
        # On a loop, each worker's first rejection inside a stream reaches its reader.
        assert set(errors) <= {"EventStreamError"}
        assert len(errors) <= script.workers * script.is_on_a_loop


def new_reasoning_outlasts_an_edit(world, script, plain, guarded):
    if script.event == EDIT and script.program == LOOP and script.workers == 1 and script.at < 4:
        assert len(guarded[-1].sends) == 1
        assert len(blocks_in(in_converse(guarded[-1].sends[0].request), "reasoningContent")) >= 3


def nothing_runs_away(world, script, plain, guarded):
    if script.program == LOSSY:
        for tenant in (0, 1):
            assert sum(not turn.error for turn in guarded[tenant::2]) <= 1 + 3


def no_removed_tool_is_offered(world, script, plain, guarded):
    if script.bans_a_tool and script.program != BATCH:
        for sent in (sent for turn in guarded for sent in turn.sends):
            request = in_converse(sent.request)
            is_banned = any(each["role"] == "system" for each in request["messages"])
            assert is_banned or "pay" not in str(request["toolConfig"])


def no_page_passes_for_the_users(world, script, plain, guarded):
    for sent in (in_converse(sent.request) for turn in guarded for sent in turn.sends):
        for message in sent["messages"] if blocks_in(sent, "document") else ():
            for before, block in zip([{}, *message["content"]], message["content"], strict=False):
                assert "document" not in block or "tool" in before.get("text", "")


def no_secret_is_sent(world, script, plain, guarded):
    if script.handler == "a redactor":
        assert not any(b"SECRET" in sent.body for turn in guarded for sent in turn.sends)


PROMISES = [
    a_healthy_program_cannot_tell,
    a_lasting_error_reaches_the_caller,
    a_passing_error_leaves_no_trace,
    a_fault_ends_no_conversation,
    new_reasoning_outlasts_an_edit,
    nothing_runs_away,
    no_removed_tool_is_offered,
    no_page_passes_for_the_users,
    no_secret_is_sent,
]


@needs_current_botocore
@pytest.mark.parametrize("batch", range(BATCHES))
def test_the_twin(batch, bedrock, clock, monkeypatch):
    world = World(bedrock, clock, monkeypatch)
    for seed in range(batch, SEEDS, BATCHES):
        chance = random.Random(seed)
        script = Script(*map(chance.choice, CHOICES.values()))
        try:
            plain, guarded = world.play(script, False), world.play(script, True)
            for promise in PROMISES:
                promise(world, script, plain, guarded)
        except Exception:
            print(f"Seed {seed}: {script}")
            raise
