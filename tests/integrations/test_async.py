"""aiobotocore, and aioboto3 where it is installed."""

import asyncio
import contextvars
import copy
import importlib.util
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import aiobotocore.session
import pytest
from aiobotocore.config import AioConfig
from botocore.exceptions import ClientError

import bedrock_guard
from bedrock_guard._boto import lazy
from bedrock_guard._rules.helpers import pictures
from bedrock_guard.testing import MockBedrock, mock_bedrock
from bedrock_guard.testing.server import loopback_server

from .. import files
from ..anthropic_notation import body, tool, user
from ..cases.notation import PLAIN, SONNET_4_6, A, U, img, req, spec, use
from ..support import call_every_tool, errors_of, names_called, python
from ..test_hook import (
    NAMES,
    OPERATIONS,
    PREFILL_ERROR,
    REJECTED_PAIR,
    add_handlers,
    call_of,
    check_every_send,
    each_handler,
    register,
)
from ..test_load import aliased_call, flip_until
from ..test_streams import CLEAN, FAULTY, late_server

if importlib.util.find_spec("aioboto3"):
    import aioboto3

    OPENING = "import aioboto3; open_client = aioboto3.Session().client"
    new_factory = lambda: aioboto3.Session().client  # noqa: E731
else:
    OPENING = "import aiobotocore.session as s; open_client = s.get_session().create_client"
    new_factory = lambda: aiobotocore.session.get_session().create_client  # noqa: E731

PREFILL = {"modelId": SONNET_4_6, **req(U("q"), A("so"))}


@pytest.fixture
def server(monkeypatch):
    """Over real connections, which inside mock_bedrock() only a child process would make."""
    bedrock = MockBedrock()
    with loopback_server(bedrock) as url:
        monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield bedrock


def with_client(scenario, **config):
    async def main():
        async with new_factory()("bedrock-runtime", config=AioConfig(**config)) as client:
            return await scenario(client)

    return asyncio.run(main())


async def send(client, request, operation):
    if operation == "Converse":
        return await client.converse(**request)
    return [event async for event in (await client.converse_stream(**request))["stream"]]


@pytest.mark.parametrize("first", ["", "import boto3", "import aiobotocore.client"])
def test_the_variable_alone_whatever_is_imported_first(first, server):
    script = f"""{first}
{OPENING}
import asyncio
async def main():
    async with open_client("bedrock-runtime") as client:
        await client.converse(modelId="m", messages=[{U("", "hi")}])
asyncio.run(main())
"""
    assert "is blank" in python("-c", script).stderr
    child = python("-c", script, BEDROCK_GUARD="1")
    assert child.returncode == 0, child.stderr
    late = script.replace("import asyncio", "import asyncio, os; os.environ['BEDROCK_GUARD'] = '1'")
    assert python("-c", late).returncode == 0
    assert python("-c", f"import bedrock_guard; bedrock_guard.install()\n{script}").returncode == 0


@pytest.fixture
def waiting():
    """Installs the guard so that even a clean call waits for its stream. Collects its reports."""
    collected = []
    bedrock_guard.install(rules={"first-event": "always"}, on_repair=collected.append)
    return collected


@pytest.mark.parametrize(("request_", "waits"), [(CLEAN, False), (FAULTY, True)])
def test_a_clean_call_returns_before_its_first_event(request_, waits, reports, monkeypatch):
    async def scenario(client):
        stream = (await client.converse_stream(**request_))["stream"]
        assert go.is_set() == waits
        go.set()
        return [event async for event in stream]

    with late_server(patience=0.1 if waits else 30) as (url, go):
        monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert len(with_client(scenario)) == 2


def test_the_call_after_a_rejection_inside_a_stream_is_healed(server, reports, caplog):
    async def scenario(client):
        with pytest.raises(ClientError, match="prefill"):
            await send(client, PREFILL, "ConverseStream")
        assert caplog.records[-1].guard_reason == "not-waited-for"
        return await send(client, PREFILL, "ConverseStream")

    server.reject_in_stream = True
    assert with_client(scenario)
    assert errors_of(server) == [True, True, False]


async def generate(events):
    async for event in events:
        yield event


async def rest(stream):
    return [event async for event in stream]


async def direct(stream):
    return await rest(stream.__anext__())


async def in_two_goes(stream):
    return [await anext(aiter(stream)), *await rest(stream)]


async def stepwise(stream):
    first = [await stream.__anext__(), await anext(stream), await stream.asend(None)]
    return [*first, aiter(stream) is stream, *await rest(stream), await anext(stream, "end")]


async def closed(stream):
    await stream.aclose()
    return await rest(stream)


@pytest.mark.parametrize("timing", ["always", "on-rejection"])
@pytest.mark.parametrize(
    ("wrap", "use"),
    [
        *((None, use) for use in (rest, direct, in_two_goes)),
        *((generate, use) for use in (rest, in_two_goes, stepwise, closed)),
    ],
)
def test_the_proxy_does_what_its_stream_does(wrap, use, timing, server):
    def replace(parsed, **_):
        parsed["stream"] = wrap(parsed["stream"])

    async def scenario(client):
        if wrap:
            client.meta.events.register("after-call", replace)
        return await use((await client.converse_stream(**CLEAN))["stream"])

    expected = with_client(scenario)
    bedrock_guard.install(rules={"first-event": timing})
    assert with_client(scenario) == expected


def test_install_reaches_an_open_client_and_uninstall_leaves_it(server):
    async def scenario(client):
        bedrock_guard.install()
        await client.converse(modelId=PLAIN, messages=[U("", "q")])
        bedrock_guard.uninstall()
        with pytest.raises(ClientError, match="is blank"):
            await client.converse(modelId=PLAIN, messages=[U("", "q")])

    with_client(scenario)


@pytest.mark.parametrize("mode", ["legacy", "standard", "adaptive"])
@pytest.mark.parametrize(
    ("operation", "in_stream"),
    [("Converse", False), ("ConverseStream", False), ("ConverseStream", True)],
)
def test_healing_and_aliases(mode, operation, in_stream, server, waiting):
    server.default_reply, server.reject_in_stream = call_every_tool, in_stream
    request = {**PREFILL, "toolConfig": {"tools": [spec("a.b")]}}
    try:
        with_client(lambda client: asyncio.sleep(0), retries={"mode": mode})
    except KeyError:
        pytest.skip("this aiobotocore cannot make a client in this retry mode, guard or no guard")

    async def scenario(client):
        return [names_called(await send(client, request, operation)) for _ in range(2)]

    assert with_client(scenario, retries={"mode": mode, "total_max_attempts": 1}) == [["a.b"]] * 2
    assert [bool(received.error) for received in server.requests] == [True, False, False]
    assert len(waiting) == 2


async def names_from_invoke(client):
    arguments = {"modelId": SONNET_4_6, "body": json.dumps(body(user("q"), tools=[tool("a.b")]))}
    stream = (await client.invoke_model_with_response_stream(**arguments))["body"]
    events = [json.loads(event["chunk"]["bytes"]) async for event in stream]
    async with (await client.invoke_model(**arguments))["body"] as reply:
        whole = json.loads(await reply.read())
    return [events[1]["content_block"]["name"], whole["content"][0]["name"]]


def call_the_tool(received):
    return [use("a", received.request["tools"][0]["name"])]


@pytest.mark.parametrize("in_stream", [False, True])
def test_invoke_model(in_stream, server, waiting):
    server.default_reply, server.reject_in_stream = call_the_tool, in_stream
    assert with_client(names_from_invoke) == ["a.b"] * 2
    assert [bool(received.error) for received in server.requests] == [True, False, False]


def test_a_body_with_restored_names_on_the_httpx_back_end(server, reports):
    pytest.importorskip("httpx")
    from aiobotocore.httpxsession import HttpxSession

    async def scenario(client):
        request = json.dumps(body(user("q"), tools=[tool("a.b")]))
        reply = (await client.invoke_model(modelId=SONNET_4_6, body=request))["body"]
        whole = json.loads(await reply.read())
        await reply.close()
        return whole["content"][0]["name"]

    server.default_reply = call_the_tool
    assert with_client(scenario, http_session_cls=HttpxSession) == "a.b"


def test_the_stand_in_is_sealed_for_async_clients_too(reports, monkeypatch):
    monkeypatch.setattr("aiobotocore.httpsession.AIOHTTPSession.send", None)
    with mock_bedrock() as bedrock:
        assert with_client(lambda client: send(client, PREFILL, "Converse"), use_fips_endpoint=True)
        bedrock.default_reply = call_the_tool
        assert with_client(names_from_invoke) == ["a.b"] * 2


def test_a_streams_resend_runs_in_the_context_of_the_call(server, waiting):
    tenant, server.reject_in_stream = contextvars.ContextVar("tenant"), True

    async def scenario(client):
        client.meta.events.register(
            "before-sign", lambda request, **_: request.headers.add_header("x-tenant", tenant.get())
        )
        tenant.set("caller")
        stream = (await client.converse_stream(**PREFILL))["stream"]
        tenant.set("reader")
        return [event async for event in stream]

    assert with_client(scenario)
    assert [received.headers["x-tenant"] for received in server.requests] == ["caller"] * 2


@pytest.mark.parametrize(("operation", "in_stream"), OPERATIONS)
def test_every_handler_sees_every_send(operation, in_stream, server, waiting):
    server.reject_in_stream = in_stream
    server.judge = lambda *_: None  # it cannot read gzip
    server.fail(PREFILL_ERROR)
    method, arguments = call_of(operation)

    async def scenario(client):
        audit = add_handlers(client)
        await getattr(client, method)(**arguments)
        return audit

    check_every_send(with_client(scenario), server)


@each_handler
@pytest.mark.parametrize("name", NAMES)
def test_a_handler_comes_first_on_any_name(name, handler, request_, holds, server, reports):
    async def scenario(client):
        await client.converse(modelId=SONNET_4_6, **req(U("q"), **REJECTED_PAIR))  # teaches a fact
        register(client.meta.events, name, handler)
        await client.converse(modelId=SONNET_4_6, **copy.deepcopy(request_))

    with_client(scenario)
    assert holds(server.requests[-1].request)


def test_images_are_shrunk_off_the_loop_and_that_can_be_cancelled(server, reports, monkeypatch):
    started, go_on, threads, upright = threading.Event(), threading.Event(), [], pictures._upright

    def held_up(picture):
        threads.append(threading.current_thread())
        started.set()
        assert go_on.wait(30)
        return upright(picture)

    async def scenario(client):
        wide = [img("png", files.picture("png", 8001, 1, n)) for n in range(3)]
        task = asyncio.create_task(client.converse(modelId=SONNET_4_6, messages=[U("q", *wide)]))
        await asyncio.to_thread(started.wait, 30)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        go_on.set()

    monkeypatch.setattr(pictures, "_upright", held_up)
    with_client(scenario)
    lazy._threads(os.getpid()).shutdown()  # this waits for the thread
    lazy._threads.cache_clear()
    assert len(threads) == len(server.requests) == 1
    assert threads[0] is not threading.current_thread()


def test_healing_needs_none_of_the_loops_own_threads(server, reports):
    async def scenario(client):
        await client.converse(modelId=PLAIN, messages=[U("q")])  # opens the connection
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(1))

        def tool():
            return asyncio.run_coroutine_threadsafe(client.converse(**PREFILL), loop).result(20)

        return await asyncio.to_thread(tool)

    assert with_client(scenario)["stopReason"] == "end_turn"


def test_on_repair_runs_in_the_callers_context(server):
    conversation, seen = contextvars.ContextVar("conversation"), []
    bedrock_guard.install(on_repair=lambda report: seen.append(conversation.get()))

    async def talk(client, name):
        conversation.set(name)
        await client.converse(**FAULTY)

    with_client(lambda client: asyncio.gather(talk(client, "a"), talk(client, "b")))
    assert sorted(seen) == ["a", "b"]


def test_count_tokens(server, reports):
    converse = {"messages": [U("", "q"), A("so")]}
    counted = with_client(
        lambda client: client.count_tokens(modelId=SONNET_4_6, input={"converse": converse})
    )
    assert counted["inputTokens"] and len(server.requests) == 2


def test_closing_a_healed_stream_frees_its_connection(server, waiting):
    server.reject_in_stream = True

    async def scenario(client):
        for number in range(3):
            reply = await client.converse_stream(**{**PREFILL, "modelId": f"{SONNET_4_6}:{number}"})
            assert "messageStart" in await anext(aiter(reply["stream"]))
            reply["stream"].close()

    with_client(lambda client: asyncio.wait_for(scenario(client), 30), max_pool_connections=1)
    assert len(server.requests) == 6


def test_200_tasks_while_the_switch_flips(server, caplog):
    server.default_reply, server.reject_in_stream = call_every_tool, True

    async def scenario(attached):
        async def work(number):
            operation = "ConverseStream" if number % 3 else "Converse"
            name, request = aliased_call(number)
            assert names_called(await send(attached, request, operation)) == [name]
            valid = {"modelId": PLAIN, **req(U("q"), tools=[spec(f"t{number}")])}
            assert names_called(await send(switched, valid, operation)) == [f"t{number}"]

        bedrock_guard.attach(attached)
        async with new_factory()("bedrock-runtime") as switched:
            await asyncio.gather(*map(work, range(200)))

    done = threading.Event()
    threading.Thread(target=flip_until, args=[done]).start()
    try:
        with_client(scenario)
    finally:
        done.set()
    assert "ERROR" not in caplog.text
