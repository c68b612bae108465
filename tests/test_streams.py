"""When a call waits for its stream, and what can be done with the proxy."""

import asyncio
import copy
import inspect
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

import boto3
import pytest
import wrapt
from botocore.eventstream import EventStream
from botocore.exceptions import EventStreamError

import bedrock_guard
from bedrock_guard.testing import frames

from . import anthropic_notation as anthropic
from .cases.notation import PLAIN, SONNET_4_6, A, U, req, spec
from .support import call_every_tool, errors_of, names_called, python, rules_in

CLEAN = {"modelId": PLAIN, **req(U("q"))}
FAULTY = {"modelId": PLAIN, **req(U("", "q"))}
REFUSED = {"modelId": SONNET_4_6, **req(U("q"), A("so"))}
START = frames.event("messageStart", {"role": "assistant"})


@contextmanager
def late_server(patience):
    """Sends its headers at once, and its events when `go` is set or its patience has run out."""
    go = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response_only(200)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            go.wait(patience)
            go.set()
            self.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (2 * len(START), 2 * START))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # a test may hang up
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", go
        finally:
            go.set()
            server.shutdown()


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def on_a_loop(function, *arguments, **keywords):
    async def main():
        return function(*arguments, **keywords)

    return asyncio.run(main())


def blocking(function, *arguments, **keywords):
    return function(*arguments, **keywords)


@pytest.mark.parametrize(
    ("how", "request_", "options", "waits"),
    [
        (blocking, CLEAN, {}, True),
        (blocking, FAULTY, {"mode": "report"}, False),
        (blocking, FAULTY, {"rules": {"first-event": "off"}}, False),
        (on_a_loop, CLEAN, {}, False),
        (on_a_loop, CLEAN, {"rules": {"refused-upload": "on-rejection"}}, False),
        (on_a_loop, FAULTY, {}, True),
        (on_a_loop, CLEAN, {"rules": {"first-event": "always"}}, True),
        (on_a_loop, CLEAN, {"rules": {"first-event": "always"}, "mode": "report"}, False),
    ],
)
def test_when_a_call_waits_for_its_first_event(how, request_, options, waits):
    bedrock_guard.install(**options)
    with late_server(patience=0.1 if waits else 30) as (url, go):
        client = boto3.client("bedrock-runtime", endpoint_url=url)
        stream = how(client.converse_stream, **request_)["stream"]
        assert go.is_set() == waits
        go.set()
        assert len(list(stream)) == 2


def test_a_closed_stream_reads_as_botocores_does():
    read = []
    for switch in (bedrock_guard.uninstall, bedrock_guard.install):
        switch()
        with late_server(patience=0) as (url, _):
            client = boto3.client("bedrock-runtime", endpoint_url=url)
            stream = client.converse_stream(**CLEAN)["stream"]
            stream.close()
            read.append([list(stream), list(stream)])
    assert read == [[[], []]] * 2


def read_all(client, format, request):
    if format == "converse":
        return list(client.converse_stream(**request)["stream"])
    body = anthropic.from_converse(request)
    return anthropic.invoke(client, request["modelId"], body, "InvokeModelWithResponseStream")


@anthropic.each_format
def test_on_a_loop_the_call_after_a_rejection_is_healed(
    format, bedrock, client, reports, clock, caplog
):
    bedrock.reject_in_stream = True
    for clock.now in (0, 10_000):
        with pytest.raises(EventStreamError, match="prefill"):
            on_a_loop(read_all, client, format, REFUSED)
        missed = caplog.records[-1]
        assert (missed.levelname, missed.guard_reason) == ("WARNING", "not-waited-for")
        assert missed.guard_request_id == bedrock.requests[-1].request_id
        clock.now += 3000
        assert on_a_loop(read_all, client, format, REFUSED)
        assert errors_of(bedrock) == [True, True, False]


def test_a_rejection_by_one_model_makes_no_other_wait(bedrock, client, reports):
    bedrock.reject_in_stream = True
    read_all(client, "converse", REFUSED)
    with pytest.raises(EventStreamError):
        on_a_loop(read_all, client, "converse", {**REFUSED, "modelId": f"{SONNET_4_6}:1"})


def test_a_blocking_call_is_healed_at_once_in_a_fresh_process(server):
    server.reject_in_stream = True
    call = f"boto3.client('bedrock-runtime').converse_stream(**{REFUSED})"
    child = python("-c", f"import asyncio, boto3; list({call}['stream'])", BEDROCK_GUARD="1")
    assert (child.returncode, errors_of(server)) == (0, [True, False])


def test_report_mode_names_the_repair_once_the_rejection_is_read(bedrock, client):
    reports, bedrock.reject_in_stream = [], True
    bedrock_guard.install(mode="report", on_repair=reports.append)
    with pytest.raises(EventStreamError):
        read_all(client, "converse", REFUSED)
    assert rules_in(reports) == {"trailing-assistant"}
    assert [(each.applied, each.succeeded) for each in reports] == [(False, False)]


def generate(events):
    yield from events


def patched(stream):
    with mock.patch.object(stream, "close") as close:
        stream.close()
        stream.close.assert_called_once_with()
    with mock.patch.object(stream, "_parse_event"):
        pass
    return close.call_count, len(list(stream))


class Closing:
    def __init__(self, events):
        self.events = events

    def __iter__(self):
        return iter(self.events)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.events.close()


def entered(stream):
    with stream as events:
        return list(events)


def thrown(stream):
    with pytest.raises(KeyError):
        stream.throw(KeyError())
    return list(stream)


NAMES = ("__iter__", "__next__", "__aiter__", "close", "send", "throw", "get_initial_response")
ANYTHING = [
    list,
    lambda stream: [next(iter(stream)), next(iter(stream)), *stream],
    lambda stream: [iter(stream), *stream][1:],
    lambda stream: list(generate(stream)),
    lambda stream: [iter(stream) is stream, bool(stream), isinstance(stream, EventStream)],
    lambda stream: [inspect.isgenerator(stream), *(hasattr(stream, name) for name in NAMES)],
]
WITH_A_GENERATOR = [
    lambda stream: [next(stream), stream.send(None), *stream, next(stream, "end")],
    lambda stream: [stream.send(None), *stream],
    lambda stream: [stream.close(), *stream],
    thrown,
]


@pytest.mark.parametrize("how", [blocking, on_a_loop])
@pytest.mark.parametrize(
    ("wrap", "use"),
    [
        *((None, use) for use in (*ANYTHING, patched, lambda stream: list(copy.copy(stream)))),
        *((generate, use) for use in (*ANYTHING, *WITH_A_GENERATOR)),
        *((lambda stream: map(dict, stream), use) for use in ANYTHING),
        (list, json.dumps),
        (Closing, entered),
        (None, lambda stream: stream.close.__name__),
    ],
)
def test_the_proxy_does_what_its_stream_does(wrap, use, how, client):
    if wrap:
        replace = lambda parsed, **_: parsed.update(stream=wrap(parsed["stream"]))  # noqa: E731
        client.meta.events.register("after-call", replace)
    expected = use(client.converse_stream(**CLEAN)["stream"])
    bedrock_guard.install()
    stream = how(client.converse_stream, **CLEAN)["stream"]
    assert isinstance(stream, wrapt.ObjectProxy) == (wrap is not list)
    assert use(stream) == expected


@pytest.mark.parametrize("wrap", [generate, list])
def test_names_come_back_through_a_handlers_own_stream(wrap, bedrock, client, reports):
    bedrock.default_reply = call_every_tool
    client.meta.events.register(
        "after-call", lambda parsed, **_: parsed.update(stream=wrap(parsed["stream"]))
    )
    stream = client.converse_stream(modelId=PLAIN, **req(U("q"), tools=[spec("a.b")]))["stream"]
    assert names_called(stream) == ["a.b"]
