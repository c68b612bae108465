"""Resending after a rejection, and what is remembered."""

import dataclasses
from urllib.parse import quote

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.exceptions import ClientError

import bedrock_guard
from bedrock_guard._healing import memory
from bedrock_guard._rules.helpers.names import hashed

from .anthropic_notation import each_format, in_either_format
from .cases.notation import (
    CLAUDE,
    CONTINUE,
    CP,
    CP_1H,
    GPT_5_6,
    LLAMA,
    MISTRAL_LARGE,
    MODELS,
    NOVA,
    OPUS_4_8,
    PIXTRAL,
    PLAIN,
    SONNET_4_6,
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
from .support import errors_of, needs_current_botocore, new_client, on_wire, rules_in, send

ARN = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/opaque"
PREFILL = {"modelId": SONNET_4_6, **req(U("q"), A("so"))}
PREFILL_ERROR = "This model does not support assistant message prefill."


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr("botocore.endpoint.time.sleep", lambda seconds: None)


def signature_fits(received):
    """Signs what arrived once more, at the time that it states."""
    headers = {name.lower(): value for name, value in received.headers.items()}
    signed = headers["authorization"].partition("SignedHeaders=")[2].partition(",")[0].split(";")
    path = f"/model/{quote(received.model_id, safe='')}/converse"
    request = AWSRequest(
        "POST",
        f"https://bedrock-runtime.us-east-1.amazonaws.com{path}",
        {name: headers[name] for name in signed if name != "host"},
        received.body,
    )
    request.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(new_client()._get_credentials(), "bedrock", "us-east-1")
    text = signer.string_to_sign(request, signer.canonical_request(request))
    return headers["authorization"].endswith(f"Signature={signer.signature(text, request)}")


@pytest.mark.parametrize("mode", ["legacy", "standard", "adaptive"])
@pytest.mark.parametrize("attempts", [1, 3])
def test_every_retry_mode_resends_signed_anew(mode, attempts, bedrock, reports):
    new_client(retries={"mode": mode, "total_max_attempts": attempts}).converse(**PREFILL)
    first, second = bedrock.requests
    assert signature_fits(first) and signature_fits(second)
    assert not signature_fits(dataclasses.replace(second, body=first.body))
    assert int(second.headers["Content-Length"]) == len(second.body)


@needs_current_botocore
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("operation", ["Converse", "ConverseStream"])
def test_one_history_on_every_model_behind_an_opaque_arn(
    model, operation, bedrock, client, reports
):
    bedrock.define_model(ARN, like=model)
    bedrock.reject_in_stream = True
    history = req(
        U("read this", doc("Report.pdf", "pdf"), CP),
        A(R(), "looking", use("tooluse_1", "mcp.find")),
        U(res("tooluse_1", "found", img(), status="success"), "and this", doc()),
        A(R(), "done"),
        U("thanks", CP),
        system=["be brief", CP],
        tools=[spec("mcp.find"), CP],
    )
    for _ in range(2):
        send(client, {"modelId": ARN, **history}, operation)
    assert [received.error for received in bedrock.requests[-2:]] == [None, None]
    assert bedrock.requests[-1].body == bedrock.requests[-2].body


@needs_current_botocore
@pytest.mark.parametrize(
    ("model", "rejected", "acceptable"),
    [
        (CLAUDE, req(U("q"), temperature=0.5, topP=0.9), req(U("q"), topP=0.9)),
        (CLAUDE, req(U("q"), temperature=0.5, extra=THINKING), req(U("q"), temperature=0.5)),
        (
            CLAUDE,
            req(U("q"), temperature=0.5, extra=THINKING),
            req(U("q"), temperature=1, extra=THINKING),
        ),
        (CLAUDE, req(U("q"), A(R("stale"), "a"), U("q")), req(U("q"), A(R(), "a"), U("q"))),
        (
            CLAUDE,
            req(U("q"), A(use("a")), U(res("a"), "t", doc())),
            req(U("q"), A(use("a")), U(res("a"), "t", doc(format="pdf"))),
        ),
        (CLAUDE, req(U("q", doc(), CP)), req(U("q", doc(), "\n", CP, "t", CP))),
        (CLAUDE, req(U("q"), choice={"any": {}}, extra=THINKING), req(U("q"), choice={"any": {}})),
        (OPUS_4_8, req(U("q"), temperature=0), req(U("q"), temperature=1)),
        (OPUS_4_8, req(U("q"), A("a"), A("b"), U("q")), req(U("q"), U("q"))),
        (PIXTRAL, req(U("q"), S("s")), req(U("q"), S("s"), U("q"))),
        (NOVA, req(U("q", img(), CP)), req(U("q", img(), "t", CP))),
        (
            CLAUDE,
            req(U("q"), A(use("a")), U(res("a")), extra=THINKING),
            req(U("q"), A(use("a")), U(res("a")), A("a"), U("q"), extra=THINKING),
        ),
        (
            CLAUDE,
            req(U("q"), A(use("a")), U(res("a")), extra=THINKING),
            req(U("q"), A(R(), use("a")), U(res("a")), A(use("b")), U(res("b")), extra=THINKING),
        ),
        (
            CLAUDE,
            req(U("q"), temperature=0.5, extra=THINKING),
            req(U("q"), temperature=0.5, extra={"thinking": {"type": "a new kind"}}),
        ),
        (NOVA, req(U("q"), tools=[spec(), CP]), req(U("q", CP), system=["s", CP])),
        (NOVA, req(U("q", CP_1H)), req(U("q", {"cachePoint": {"type": "default", "ttl": "5m"}}))),
    ],
)
def test_what_is_remembered_spares_what_the_model_takes(
    model, rejected, acceptable, bedrock, client
):
    bedrock_guard.install(rules={"forced-tool-choice": "on-rejection"})
    client.converse(modelId=model, **rejected)
    client.converse(modelId=model, **acceptable)
    assert [bool(received.error) for received in bedrock.requests] == [True, False, False]
    assert bedrock.requests[-1].request == on_wire(acceptable)


@needs_current_botocore
def test_a_conversation_keeps_the_reasoning_after_its_stale_part(bedrock, client, reports):
    history = [U("q"), A(R("stale"), "a"), U("q")]
    client.converse(modelId=CLAUDE, messages=history)
    client.converse(modelId=CLAUDE, messages=[*history, A(R("fresh"), "b"), U("q")])
    assert bedrock.requests[2].request["messages"][1::2] == [A("a"), A(R("fresh"), "b")]


def test_a_rule_that_did_not_cure_is_not_remembered_on_its_own(bedrock, client, reports):
    bedrock.define_model(ARN, rejects=["text-after-call-as-prefill"])
    client.converse(modelId=ARN, **req(U("q"), A(use("a"), "t"), U(res("a")), A("so")))
    client.converse(**{**PREFILL, "modelId": ARN})
    assert len(bedrock.requests) == 4
    assert bedrock.requests[2].request["messages"][-1] == A("so")
    assert bedrock.requests[-1].request == on_wire(PREFILL)


def test_a_beta_is_not_held_to_the_limit_learned_without_it(bedrock, client, reports):
    bedrock.define_model(ARN, rejects=["max-tokens"])
    client.converse(modelId=ARN, **req(U("q"), maxTokens=9999))
    bedrock.define_model(ARN)
    client.converse(modelId=ARN, **req(U("q"), maxTokens=9999, extra={"anthropic_beta": ["long"]}))
    assert bedrock.requests[-1].request["inferenceConfig"] == {"maxTokens": 9999}


def test_memory_is_by_endpoint_and_model_and_not_for_routers(bedrock, client, reports):
    router = "arn:aws:bedrock:us-east-1:123456789012:default-prompt-router/anthropic.claude:1"
    bedrock.define_model(router, like=SONNET_4_6)
    client.converse(**PREFILL)
    new_client().converse(**PREFILL)
    assert len(bedrock.requests) == 3
    for caller, model in [
        (new_client(region_name="us-west-2"), SONNET_4_6),
        (client, OPUS_4_8),
        (client, router),
        (client, router),
    ]:
        bedrock.requests.clear()
        caller.converse(**{**PREFILL, "modelId": model})
        assert len(bedrock.requests) == 2


def test_a_client_with_the_rule_off_ignores_what_others_learned(bedrock, client, reports):
    client.converse(**PREFILL)
    bedrock_guard.attach(client, rules={"trailing-assistant": "off"})
    with pytest.raises(ClientError, match="prefill"):
        client.converse(**PREFILL)


def test_an_error_that_never_goes_away(bedrock, client, reports):
    bedrock.fail(PREFILL_ERROR, times=2)
    with pytest.raises(client.exceptions.ValidationException, match="prefill"):
        client.converse(**{**PREFILL, "modelId": PLAIN})
    client.converse(**{**PREFILL, "modelId": PLAIN})
    assert len(bedrock.requests) == 3
    assert bedrock.requests[2].body == bedrock.requests[0].body


@pytest.mark.parametrize("in_stream", [False, True])
def test_at_most_twelve_resends_each_different(in_stream, bedrock, client, reports):
    bedrock.reject_in_stream = in_stream
    for limit in range(900, 0, -10):
        bedrock.fail(f"The maximum tokens you requested exceeds the model limit of {limit}.")
    with pytest.raises(ClientError, match="limit of 780"):
        send(client, {"modelId": PLAIN, **req(U("q"), maxTokens=1000)}, "ConverseStream")
    assert len({received.body for received in bedrock.requests}) == len(bedrock.requests) == 13
    assert len(reports) == 1


def test_the_last_resend_is_kept_for_the_callers_own_request(bedrock, client, reports):
    for limit in range(900, 780, -10):
        bedrock.fail(f"The maximum tokens you requested exceeds the model limit of {limit}.")
    request = {"modelId": CLAUDE, **req(A("hello"), U("q"), maxTokens=1000)}
    client.converse(**request)
    assert errors_of(bedrock) == [True] * 12 + [False]
    assert bedrock.last == on_wire(request)


@pytest.mark.parametrize(
    ("message", "code", "status"),
    [
        ("Input is too long for requested model.", "ValidationException", 400),
        ("You don't have access to the model.", "AccessDeniedException", 403),
        (PREFILL_ERROR, "ModelErrorException", 424),
    ],
)
def test_other_errors_reach_the_caller(message, code, status, bedrock, client, reports):
    bedrock.fail(message, code=code, status=status)
    with pytest.raises(getattr(client.exceptions, code)) as caught:
        client.converse(**PREFILL)
    assert caught.value.response["Error"]["Message"] == message
    assert len(bedrock.requests) == 1


@pytest.mark.parametrize("mode", ["legacy", "standard"])
def test_throttling_between_resends(mode, bedrock, reports):
    bedrock.fail(PREFILL_ERROR)
    bedrock.fail("Too many requests", code="ThrottlingException", status=429)
    new_client(retries={"mode": mode}).converse(**PREFILL)
    first, throttled, last = (received.body for received in bedrock.requests)
    assert first != throttled == last


def test_throttling_proves_nothing(bedrock, reports):
    client = new_client(retries={"total_max_attempts": 1})
    bedrock.fail(PREFILL_ERROR)
    bedrock.fail("Too many requests", code="ThrottlingException", status=429)
    with pytest.raises(client.exceptions.ThrottlingException):
        client.converse(**PREFILL)
    assert not len(memory._table)


@pytest.mark.parametrize("mode", ["legacy", "standard"])
def test_a_resend_uses_up_no_retry_attempt(mode, bedrock, reports):
    bedrock.fail(PREFILL_ERROR)
    bedrock.fail("Too many requests", code="ThrottlingException", status=429)
    new_client(retries={"mode": mode, "total_max_attempts": 2}).converse(**PREFILL)
    assert reports[0].sends == len(bedrock.requests) == 3


@needs_current_botocore
def test_eight_model_specific_faults_in_one_call(bedrock, client, reports):
    faults = "prefill text-after-call-as-prefill result-status result-image reasoning cache top-p"
    bedrock.define_model(ARN, rejects=[*faults.split(), "max-tokens"])
    history = [U("q", CP), A(R(), use("a"), "t"), U(res("a", img(), status="success")), A("so")]
    for _ in range(2):
        client.converse(modelId=ARN, **req(*history, topP=0.5, maxTokens=10**5))
    assert len(rules_in(reports)) == 8
    assert errors_of(bedrock) == [True] * 9 + [False, False]


@needs_current_botocore
def test_blank_text_is_learned_one_place_at_a_time(bedrock, client, reports):
    both = req(U("q", doc(), "\n", CP), A(R(), " ", R(), "a"), U("q"))
    bedrock.define_model(ARN)
    bedrock.fail("messages: text content blocks must contain non-whitespace text")
    for _ in range(2):
        client.converse(modelId=ARN, **both)
    assert errors_of(bedrock) == [True, False, False]
    assert bedrock.last == on_wire(req(U("q", doc(), "\n", CP), A(R(), R(), "a"), U("q")))


def test_nan_is_repaired_after_any_400_and_not_before(bedrock, client, reports):
    request = req(U("q"), A(use("a", input={"k": float("inf")})), U(res("a")))
    client.converse(modelId=CLAUDE, **request)
    assert b"Infinity}" in bedrock.requests.pop().body
    bedrock.define_model(ARN, rejects=["not-a-number"])
    client.converse(modelId=ARN, **request)
    assert errors_of(bedrock) == [True, False]
    assert bedrock.last["messages"][1] == A(use("a", input={"k": "Infinity"}))


@pytest.mark.parametrize(
    "error", ["extraneous key [topK] is not permitted", "Unknown parameter: 'top_k'"]
)
def test_novas_top_k(error):
    request = req(U("q"), extra={"inferenceConfig": {"topK": 5}})
    repaired, _ = bedrock_guard.repair(request, error=error)
    assert repaired["additionalModelRequestFields"] == {"inferenceConfig": {}}


def test_three_blank_replies_end_a_loop(bedrock, client, reports):
    history, bedrock.default_reply = [U("q")], ""
    with pytest.raises(ClientError, match="is blank"):
        for _ in range(100):
            history.append(client.converse(modelId=CLAUDE, messages=history)["output"]["message"])
    assert errors_of(bedrock) == [False, False, False, True]


@needs_current_botocore
def test_a_400_and_then_the_403_are_both_remembered(bedrock, client, reports):
    for _ in range(2):
        client.converse(modelId=LLAMA, **req(U("q", CP), A("t", use("a")), U(res("a"))))
    assert [bool(received.error) for received in bedrock.requests] == [True, True, False, False]


def test_always_needs_no_rejection(bedrock, client):
    bedrock_guard.install(rules={"trailing-assistant": "always", "stop-sequences": "always"})
    client.converse(**PREFILL, inferenceConfig={"stopSequences": ["x"]})
    [received] = bedrock.requests
    assert received.request == {**req(U("q"), A("so"), U(CONTINUE)), "inferenceConfig": {}}


def test_a_general_rule_can_wait_for_a_rejection(bedrock, client):
    bedrock_guard.install(
        rules={"leading-assistant": "on-rejection", "tool-spec-name": "on-rejection"}
    )
    history = req(A("hello"), U("q"))
    client.converse(modelId=CLAUDE, **history)
    assert bedrock.requests.pop().request == history
    bedrock.reply([use("a", hashed("a.b"))])
    reply = client.converse(modelId=NOVA, **history, toolConfig={"tools": [spec("a.b")]})
    assert len(bedrock.requests) == 3
    assert reply["output"]["message"] == A(use("a", "a.b"))


def test_an_empty_error_result_teaches_nothing_about_other_empty_results(bedrock, client):
    bedrock_guard.install(rules={"empty-tool-result": "on-rejection"})
    for status in ("error", "success"):
        history = req(U("q"), A(use("a")), U(res("a", "", status=status)))
        client.converse(modelId=CLAUDE, **history)
    assert [received.request == history for received in bedrock.requests] == [False, False, True]


def test_the_log_says_how_to_turn_on_a_rule_that_is_off(bedrock, client, reports, caplog):
    with pytest.raises(ClientError, match="stopSequences"):
        client.converse(modelId=MISTRAL_LARGE, **req(U("q"), stopSequences=["x"]))
    assert "BEDROCK_GUARD_RULES=stop-sequences=on-rejection" in caplog.text
    assert not reports


def test_a_stream_is_resent_as_it_was_when_the_call_was_made(bedrock, client, reports):
    bedrock.reject_in_stream = True
    history = [U("q"), A("so")]
    stream = client.converse_stream(modelId=SONNET_4_6, messages=history)["stream"]
    history.append(A("a slot for the reply"))
    assert "messageStart" in next(iter(stream))
    assert bedrock.requests[1].request == req(U("q"), A("so"), U(CONTINUE))


def test_a_resent_stream_that_is_refused_outright(bedrock, reports):
    bedrock.reject_in_stream = True
    bedrock.fail(PREFILL_ERROR)
    bedrock.fail("No access", code="AccessDeniedException", status=403)
    with pytest.raises(ClientError, match=r"AccessDeniedException.*No access"):
        new_client().converse_stream(**PREFILL)
    send(new_client(), PREFILL, "ConverseStream")
    assert errors_of(bedrock) == [True, True, True, False]


def test_report_mode_names_the_answer_and_resends_nothing(bedrock, client):
    reports = []
    bedrock_guard.install(mode="report", on_repair=reports.append)
    with pytest.raises(ClientError):
        client.converse(modelId=GPT_5_6, **req(U("q"), temperature=0))
    assert len(bedrock.requests) == 1
    assert (rules_in(reports), reports[0].applied) == ({"sampling"}, False)


@pytest.mark.parametrize(
    "error",
    [
        "An error occurred (ValidationException) when calling the Converse operation: This model "
        "doesn't support the topP field. Remove topP and try again.",
        r"ValidationException('This model doesn\'t support the topP field.')",
        "this model doesn\u2019t support\n  the topP field",
        "temperature and top_p cannot both be specified for this model",
    ],
)
def test_an_error_is_recognised_however_it_was_copied(error):
    repaired, _ = bedrock_guard.repair(req(U("q"), temperature=0, topP=1), error=error)
    assert repaired["inferenceConfig"] == {"temperature": 0}


@needs_current_botocore
@each_format
def test_by_default_only_a_strict_of_false_goes(format, bedrock, client, reports):
    bedrock.define_model(PLAIN, rejects=["strict"])
    tools = [spec("f", strict=False), spec("g", strict=True)]
    in_either_format(client, format, {"modelId": PLAIN, **req(U("q"), tools=tools[:1])})
    with pytest.raises(ClientError, match="strict"):
        in_either_format(client, format, {"modelId": PLAIN, **req(U("q"), tools=tools)})
