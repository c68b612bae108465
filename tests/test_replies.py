"""Replies and streams: names come back, and nothing else changes."""

import base64
import json
import re

import pytest
from botocore.awsrequest import AWSResponse
from botocore.eventstream import EventStream, EventStreamBuffer
from botocore.exceptions import EventStreamError

import bedrock_guard
from bedrock_guard.testing import frames

from .anthropic_notation import from_converse
from .cases.notation import PLAIN, SONNET_4_6, A, U, req, spec, use
from .support import (
    Connection,
    call_every_tool,
    names_called,
    needs_current_botocore,
    new_client,
    recordings,
    send,
)

NAMES = ["a.b", "a:b", "a_b", "x" * 70 + "1", "x" * 70 + "2", "报告"]
START = frames.event("messageStart", {"role": "assistant"})
REJECTION = frames.exception("This model does not support assistant message prefill.")
PREFILL = {"modelId": PLAIN, **req(U("q"), A("so"))}


def client_reading(*connections):
    client, waiting = new_client(), list(connections)
    respond = lambda request, **_: AWSResponse(request.url, 200, frames.HEADERS, waiting.pop(0))  # noqa: E731
    client.meta.events.register("before-send", respond)
    return client


@pytest.mark.parametrize("operation", ["Converse", "ConverseStream"])
@pytest.mark.parametrize("last", [U("q"), A("a prefill, which takes a resend")])
@pytest.mark.parametrize("in_stream", [False, True])
def test_the_callers_own_names_come_back(operation, last, in_stream, bedrock, client, reports):
    bedrock.default_reply, bedrock.reject_in_stream = call_every_tool, in_stream
    request = {"modelId": SONNET_4_6, **req(U("q"), last, tools=list(map(spec, NAMES)))}
    assert names_called(send(client, request, operation)) == NAMES


def test_an_alias_avoids_a_declared_name_and_no_call_shares_it(bedrock, client, reports):
    bedrock.default_reply = call_every_tool
    client.converse(modelId=PLAIN, **req(U("q"), tools=[spec("a.b")]))
    [alias] = names_called({"output": {"message": A(*call_every_tool(bedrock.requests[0]))}})
    for names in ([alias], ["a.b", alias]):
        reply = client.converse(modelId=PLAIN, **req(U("q"), tools=list(map(spec, names))))
        assert names_called(reply) == names


def test_names_come_back_after_uninstall(bedrock, client, reports):
    bedrock.default_reply = call_every_tool
    client.meta.events.register("request-created", lambda **_: bedrock_guard.uninstall())
    assert names_called(client.converse(modelId=PLAIN, **req(U("q"), tools=[spec("a.b")]))) == [
        "a.b"
    ]


def test_offline_an_invalid_name_is_reported_once_and_left():
    request = req(U("q"), A(use("a", "a.b")), tools=[spec("a.b")], temperature=0)
    repaired, repairs = bedrock_guard.repair(
        request, error="`temperature` is deprecated for this model"
    )
    assert [repair.rule for repair in repairs] == ["tool-spec-name", "unanswered-call", "sampling"]
    assert repaired["toolConfig"] is request["toolConfig"]
    assert repaired["messages"][1] is request["messages"][1]


@needs_current_botocore
def test_recorded_streams_with_aliased_names():
    for recording in recordings("streams"):
        raw, request = base64.b64decode(recording["reply"]), recording["request"]
        bedrock_guard.uninstall()
        expected = send(client_reading(Connection(raw)), request, "ConverseStream")
        bedrock_guard.install()
        assert send(client_reading(Connection(raw)), request, "ConverseStream") == expected

        def dotted(value, request=request):
            text = json.dumps(value)
            for tool in request["toolConfig"]["tools"]:
                if name := tool.get("toolSpec", {}).get("name"):
                    text = text.replace(f'"name": "{name}"', f'"name": "mcp.{name}"')
            return json.loads(text)

        def replay_under_aliases(request, raw=raw, **_):
            aliases = {
                name: alias
                for alias, name in re.findall(r'"(mcp_(\w+)_\w{8})"', request.body.decode())
            }
            recorded, connection = EventStreamBuffer(), Connection()
            recorded.add_data(raw)
            for frame in recorded:
                payload = json.loads(frame.payload)
                if call := payload.get("start", {}).get("toolUse"):
                    call["name"] = aliases.get(call["name"], call["name"])
                connection.unread.append(frames.event(frame.headers[":event-type"], payload))
            return AWSResponse(request.url, 200, frames.HEADERS, connection)

        client = new_client()
        client.meta.events.register("before-send", replay_under_aliases)
        assert send(client, dotted(request), "ConverseStream") == dotted(expected) != expected


def test_a_stream_is_read_no_further_than_its_first_event(reports):
    connection = Connection(START, START)
    stream = client_reading(connection).converse_stream(**PREFILL)["stream"]
    assert isinstance(stream, EventStream)
    assert len(connection.unread) == 1
    next(iter(stream))
    assert len(connection.unread) == 1
    assert len(list(stream)) == 1


def test_healing_closes_the_first_connection_and_close_frees_the_second(reports):
    first, second = Connection(REJECTION), Connection(START, START)
    stream = client_reading(first, second).converse_stream(**PREFILL)["stream"]
    assert "messageStart" in next(iter(stream))
    assert (first.closed, second.closed) == (True, False)
    stream.close()
    assert second.closed


def test_nothing_is_resent_after_output(reports):
    with pytest.raises(EventStreamError, match="prefill"):
        send(client_reading(Connection(START, REJECTION)), PREFILL, "ConverseStream")


def test_a_stream_cut_short_raises_what_it_would_have(reports):
    with pytest.raises(ConnectionResetError):
        send(client_reading(Connection(START, ConnectionResetError())), PREFILL, "ConverseStream")
    assert len(send(client_reading(Connection(START, START[:9])), PREFILL, "ConverseStream")) == 1


@pytest.mark.parametrize("failure", [ConnectionResetError(), frames.exception("No such guardrail")])
def test_an_error_that_stays_is_raised_on_reading_and_reported_at_once(failure, reports):
    client = client_reading(Connection(failure), Connection(failure))
    stream = client.converse_stream(modelId=PLAIN, messages=[U("", "q")])["stream"]
    assert [report.succeeded for report in reports] == [False]
    with pytest.raises((ConnectionResetError, EventStreamError)):
        list(stream)


def test_a_body_with_restored_names_takes_a_socket_timeout(bedrock, client, reports):
    bedrock.default_reply = lambda received: [use("a", received.request["tools"][0]["name"])]
    request = json.dumps(from_converse(req(U("q"), tools=[spec("a.b")])))
    body = client.invoke_model(modelId=PLAIN, body=request)["body"]
    body.set_socket_timeout(5)
    assert json.load(body)["content"][0]["name"] == "a.b"
