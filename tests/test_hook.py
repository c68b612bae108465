"""The guard among other handlers. integrations/test_async.py does the same for async clients."""

import copy
import gc
import gzip
import itertools
import json
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import boto3
import pytest
from botocore.endpoint import Endpoint
from botocore.exceptions import ClientError
from botocore.validate import ParamValidationDecorator

import bedrock_guard

from . import anthropic_notation as anthropic
from .cases.notation import CONTINUE, NOVA, PLAIN, SONNET_4_6, A, U, req, res, spec, use
from .support import blocks_in, needs_current_botocore, new_client

EVENT = "before-parameter-build.bedrock-runtime.Converse"
OK = SimpleNamespace(status_code=200)
NOTE = {"text": "note"}
REJECTED_PAIR = {"temperature": 0.2, "topP": 0.9}
PREFILL_ERROR = "This model does not support assistant message prefill."
OPERATIONS = [
    *((name, False) for name in ("converse", "invoke_model")),
    *(
        (name, in_stream)
        for name in ("converse_stream", "invoke_model_with_response_stream")
        for in_stream in (False, True)
    ),
]


def call_of(method):
    request = {**req(U("card 4111"), A("so")), "system": [{"text": "s"}]}
    if method.startswith("invoke"):
        request = {"body": json.dumps({**anthropic.from_converse(request), "system": "s"})}
    return method, {"modelId": PLAIN, **request}


def add_handlers(client):
    """One that appends, one that copies, a redactor, an auditor, and one that gzips."""
    audit = []

    def append(params, **_):
        if "body" in params:
            params["body"] = params["body"].replace('"s"', '"s POLICY"')
        else:
            params["system"].append({"text": "POLICY"})

    def redact_audit_and_gzip(params, **_):
        copy.deepcopy(params)
        body = params["body"] if isinstance(params["body"], bytes) else params["body"].encode()
        audit.append(body.replace(b"4111", b"****"))
        params["body"] = gzip.compress(audit[-1])

    client.meta.events.register("provide-client-params.bedrock-runtime", append)
    client.meta.events.register("before-call.bedrock-runtime", redact_audit_and_gzip)
    return audit


def check_every_send(audit, bedrock):
    assert [gzip.decompress(received.body) for received in bedrock.requests] == audit
    counts = [[body.count(each) for each in (b"4111", b"POLICY", b"[continue]")] for body in audit]
    assert counts == [[0, 1, 0], [0, 1, 1]]


@pytest.mark.parametrize(("operation", "in_stream"), OPERATIONS)
def test_every_handler_sees_every_send(operation, in_stream, bedrock, client, reports):
    bedrock.reject_in_stream = in_stream
    bedrock.judge = lambda *_: None  # it cannot read gzip
    bedrock.fail(PREFILL_ERROR)
    method, arguments = call_of(operation)
    audit = add_handlers(client)
    getattr(client, method)(**arguments)
    check_every_send(audit, bedrock)
    assert arguments == call_of(operation)[1]


@pytest.mark.parametrize("switch", ["install", "attach"])
def test_the_repair_happens_on_the_event(switch, bedrock):
    if switch == "install":
        bedrock_guard.install()
    client, seen = new_client(), []
    if switch == "attach":
        bedrock_guard.attach(client)
    for register in (client.meta.events.register_first, client.meta.events.register_last):
        register(EVENT, lambda params, **_: seen.append(params["messages"]))
    client.converse(modelId=PLAIN, messages=[U("", "q")])
    assert seen == [[U("", "q")], [U("q")]]
    assert (type(client._serializer), type(client._endpoint)) == (
        ParamValidationDecorator,
        Endpoint,
    )


@pytest.mark.parametrize("register", ["register", "register_last"])
def test_a_handler_on_either_side_appends_once(register, bedrock, reports):
    client = new_client()
    getattr(client.meta.events, register)(EVENT, lambda params, **_: params["system"].append(NOTE))
    client.converse(modelId=SONNET_4_6, **req(U("q"), A("so"), system=["s"]))
    assert [each.request["system"] for each in bedrock.requests] == [[{"text": "s"}, NOTE]] * 2


def redact(params, **_):
    for result in blocks_in(params, "toolResult"):
        result["content"] = [{"text": "[redacted]"}]


def supply_tools(params, **_):
    params["toolConfig"] = {"tools": [spec()]}


def route(params, **_):
    params["modelId"] = NOVA


def edit_in_place(params, **_):
    params["messages"][0]["content"].append(NOTE)


def edit_and_replace(params, **_):
    edit_in_place(params)
    params["messages"] = list(params["messages"])


NAMES = [
    EVENT,
    *(f"before-parameter-build{rest}" for rest in ("", ".bedrock-runtime", ".*", ".*.*")),
    "before-parameter-build.bedrock-runtime.*",
    "before-parameter-build.*.Converse",
    "*.bedrock-runtime",
]
USED_A_TOOL = [U("q"), A(use("a")), U(res("a", "SECRET"))]
# A handler, a request, and what the last send must hold.
HANDLERS = [
    (redact, req(*USED_A_TOOL, tools=False), lambda sent: "SECRET" not in str(sent)),
    (supply_tools, req(*USED_A_TOOL, tools=False), lambda sent: sent["messages"] == USED_A_TOOL),
    (route, req(U("q"), **REJECTED_PAIR), lambda sent: sent["inferenceConfig"] == REJECTED_PAIR),
    *(
        (edit, req(*USED_A_TOOL, A("so")), lambda sent: sent["messages"][0] == U("q", NOTE))
        for edit in (edit_in_place, edit_and_replace)
    ),
]
each_handler = pytest.mark.parametrize(("handler", "request_", "holds"), HANDLERS)


def register(events, name, handler):
    def on_this_event(event_name, **arguments):
        if event_name.startswith("before-parameter-build"):
            handler(**arguments)

    events.register(name, on_this_event)


@each_handler
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("on_the_session", [False, True])
def test_a_handler_comes_first_on_any_name(
    on_the_session, name, handler, request_, holds, bedrock, client, reports
):
    client.converse(modelId=SONNET_4_6, **req(U("q"), **REJECTED_PAIR))  # teaches a fact
    if on_the_session:
        session = boto3.Session()
        register(session.events, name, handler)
        client = session.client("bedrock-runtime")
    else:
        register(client.meta.events, name, handler)
    client.converse(modelId=SONNET_4_6, **copy.deepcopy(request_))
    assert holds(bedrock.requests[-1].request)


def test_if_the_handlers_cannot_be_listed_the_guard_goes_last(bedrock, client, reports):
    client.meta.events.register("before-parameter-build.bedrock-runtime", redact)
    handlers = client.meta.events._emitter._handlers
    search = handlers.prefix_search
    handlers.prefix_search = lambda name: 1 / 0 if name == EVENT[:-9] else search(name)
    client.converse(modelId=PLAIN, **req(*copy.deepcopy(USED_A_TOOL), tools=False))
    assert b"[redacted]" in bedrock.requests[0].body


@needs_current_botocore
def test_a_handler_can_call_another_operation_of_its_client(bedrock, client, reports):
    def screen(model, **_):
        if model.name == "Converse":
            client.meta.events.register("before-call.*.ApplyGuardrail", lambda **_: (OK, {}))
            client.apply_guardrail(
                guardrailIdentifier="g", guardrailVersion="1", source="INPUT", content=[]
            )

    client.meta.events.register("before-parameter-build.bedrock-runtime", screen)
    client.converse(modelId=SONNET_4_6, messages=[U("", "q"), A("so")])
    assert bedrock.requests[-1].request == req(U("q"), A("so"), U(CONTINUE))


def test_an_earlier_handler_that_appends_inside_a_message_does_so_once(bedrock, client, reports):
    client.meta.events.register(
        EVENT, lambda params, **_: params["messages"][0]["content"].append(NOTE)
    )
    history = [U("q"), A("so")]
    client.converse(modelId=SONNET_4_6, messages=history)
    assert [each.request["messages"][0] for each in bedrock.requests] == [U("q", NOTE)] * 2
    assert history[0] == U("q", NOTE)  # as it would be without the guard


def test_a_handler_can_copy_its_arguments_in_report_mode(client):
    bedrock_guard.install(mode="report")
    client.meta.events.register("before-call", lambda params, **_: copy.deepcopy(params) and None)
    with pytest.raises(ClientError, match="is blank"):
        client.converse(modelId=PLAIN, messages=[U("", "q")])


def test_a_stream_is_resent_in_the_callers_thread(bedrock, client, reports):
    local, bedrock.reject_in_stream = threading.local(), True
    client.meta.events.register(
        "before-sign", lambda request, **_: request.headers.add_header("x-tenant", local.tenant)
    )
    local.tenant = "caller"
    stream = client.converse_stream(modelId=SONNET_4_6, messages=[U("q"), A("so")])["stream"]
    with ThreadPoolExecutor(initializer=setattr, initargs=(local, "tenant", "reader")) as pool:
        assert pool.submit(list, stream).result()
    assert [received.headers["x-tenant"] for received in bedrock.requests] == ["caller"] * 2


def test_a_call_that_a_handler_makes_is_a_call_of_its_own(bedrock, client, reports):
    inner = new_client()
    client.meta.events.register(
        EVENT, lambda **_: inner.converse(modelId=PLAIN, messages=[U("", "inner")])
    )
    client.converse(modelId=PLAIN, messages=[U("", "outer")])
    assert [each.request for each in bedrock.requests] == [req(U("inner")), req(U("outer"))]
    assert [report.sends for report in reports] == [1, 1]


def test_a_type_error_after_a_send_is_not_healed(bedrock, client, reports):
    client.meta.events.register("after-call", lambda **_: len(None))
    with pytest.raises(TypeError):
        client.converse(modelId=PLAIN, messages=[U("", "q")])
    assert len(bedrock.requests) == 1


def test_a_handlers_own_type_error_is_not_healed(bedrock, client, reports):
    lengths = iter([None, "", ""])
    client.meta.events.register("before-call", lambda **_: len(next(lengths)) or None)
    with pytest.raises(TypeError):
        client.converse(modelId=PLAIN, messages=[U("", "q")])
    assert not bedrock.requests


def test_a_later_handler_adds_a_tool_and_a_block_once(bedrock, client, reports):
    tools = [{"toolSpec": {"name": n, "inputSchema": {"json": {"type": "object"}}}} for n in "ab"]

    def append(params, **_):
        params["toolConfig"]["tools"].append(tools[1])
        params["messages"][-1]["content"].append(NOTE)

    client.converse(modelId=PLAIN, messages=[U("q")])  # the guard has now registered
    bedrock.requests.clear()
    client.meta.events.register_last(EVENT, append)
    history, config = [U("q")], {"tools": tools[:1]}
    client.converse(
        modelId=SONNET_4_6, messages=history, toolConfig=config, inferenceConfig=REJECTED_PAIR
    )
    sent = [(each.request["messages"], each.request["toolConfig"]) for each in bedrock.requests]
    assert sent == [([U("q", NOTE)], {"tools": tools})] * 2
    assert (history, config) == sent[0]  # as they would be without the guard


@pytest.mark.parametrize("method", ["converse", "invoke_model"])
def test_a_resend_has_what_an_earlier_handler_made_for_it(method, bedrock, client, reports):
    """A handler that swaps in a new token each time can only restore the latest."""
    tokens = itertools.count()

    def hide(params, **_):
        key, token = "body" if "body" in params else "messages", f"token {next(tokens)}"
        params[key] = json.loads(json.dumps(params[key]).replace("4111", token))

    client.meta.events.register("provide-client-params.bedrock-runtime", hide)
    getattr(client, method)(**{**call_of(method)[1], "modelId": SONNET_4_6})
    first, second = (each.body for each in bedrock.requests)
    assert b"token 0" in first
    assert b"token 1" in second
    assert b"[continue]" in second


@pytest.mark.parametrize("error", [None, "ValidationException", "ModelErrorException"])
def test_a_request_is_freed_when_its_call_ends(error, bedrock, client):
    class Text(str):
        pass

    bedrock_guard.install()
    if error:
        bedrock.fail("no", code=error, times=2)
    held = weakref.ref(text := Text("q"))
    gc.disable()
    try:
        with suppress(ClientError):
            client.converse(modelId=SONNET_4_6, messages=[U(text)], inferenceConfig=REJECTED_PAIR)
        del text
        assert held() is None
    finally:
        gc.enable()


def test_a_tracer_can_patch_the_stream_that_it_gets(bedrock, client, reports):
    """As OpenLLMetry does, to learn the reply and its usage."""
    stream, seen = client.converse_stream(modelId=PLAIN, messages=[U("q")])["stream"], []
    parse = stream._parse_event
    stream._parse_event = lambda event: seen.append(parse(event)) or seen[-1]
    assert list(stream)[1:] == seen
    assert "metadata" in seen[-1]


def test_a_handler_can_wrap_the_stream(bedrock, client, reports):
    def wrap(parsed, **_):
        parsed["stream"] = map(dict, parsed["stream"])  # which has no `close`

    bedrock.reject_in_stream = True
    client.meta.events.register("after-call", wrap)
    stream = client.converse_stream(modelId=SONNET_4_6, messages=[U("q"), A("so")])["stream"]
    assert "messageStart" in next(iter(stream))
