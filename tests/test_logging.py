"""Logs, reports, and failing open."""

import dataclasses
import logging

import pytest
from botocore.exceptions import ClientError, EndpointConnectionError, ParamValidationError

import bedrock_guard
from bedrock_guard._healing.sends import Healing

from .anthropic_notation import each_format, in_either_format
from .cases import CASES
from .cases.notation import CLAUDE, DEEPSEEK, PLAIN, SONNET_4_6, A, U, img, req, res, use
from .support import IS_CURRENT, new_client, on_wire, python, send

STUCK = {"modelId": PLAIN, **req(U("q"), A("", use("a", "f!")), U(res("a")))}


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.DEBUG, "bedrock_guard")
    return caplog


def test_a_line_and_a_report_give_rule_and_path(client, reports, log):
    client.converse(**STUCK)
    [report] = reports
    assert (report.operation, report.model_id, report.applied) == ("Converse", PLAIN, True)
    found = [(repair.rule, repair.path) for repair in report.repairs]
    assert found == [("blank-text", "messages.1.content.0"), ("tool-name", "messages.1.content.1")]
    [line] = log.messages
    assert "blank-text=1 tool-name=1, 2 new, at messages.1.content.0 messages.1.content.1 (" in line
    for record, field in ((report, "applied"), (report.repairs[0], "rule")):
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(record, field, None)


def test_count_tokens_paths_are_into_its_own_request(client, reports):
    send(client, STUCK, "CountTokens")
    assert reports[0].repairs[0].path == "input.converse.messages.1.content.0"


def test_one_record_for_each_call_and_one_warning_for_each_rule_and_model(client, reports, log):
    for model in (PLAIN, PLAIN, CLAUDE):
        client.converse(modelId=model, messages=[U("", "", "q")])
    client.converse(**STUCK)  # which needs one more rule
    assert [record.levelname[0] for record in log.records] == ["W", "I", "W", "W"]
    assert all(record.guard_request_id in record.getMessage() for record in log.records)


@each_format
def test_a_fault_is_new_only_on_the_first_turn_that_sends_it(format, client, reports, log):
    history = [U("q"), A(use("a")), U("", "stop")]
    for _ in range(3):
        in_either_format(
            client, format, {"modelId": CLAUDE, **req(*history, temperature=0, topP=0)}
        )
        history += [A("a"), U("q")]
    assert [{r.rule for r in each.repairs if r.is_new} for each in reports] == [
        {"unanswered-call", "blank-text"},
        set(),
        set(),
    ]
    assert [record.guard_new for record in log.records] == [2, 0, 0]


def test_a_line_has_the_first_few_paths_and_the_new_ones_ahead(client, reports, log):
    client.converse(modelId=PLAIN, messages=[*[U("", "q"), A("a")] * 9, U("", "q")])
    paths = "messages.18.content.0 messages.0.content.0 messages.2.content.0 and 7 more"
    assert f"blank-text=10, 1 new, at {paths} (" in log.text


def test_a_call_in_the_plain_form_has_one_record_too(bedrock, client, reports, log):
    bedrock.fail("messages: odd")
    client.converse(modelId=PLAIN, messages=[U("one"), U("two")])
    [record] = log.records
    assert record.levelname == "WARNING" and "Please report" in record.getMessage()


def test_report_mode_changes_nothing(bedrock, client, log):
    reports = []
    bedrock_guard.install(mode="report", on_repair=reports.append)
    with pytest.raises(ClientError):
        client.converse(**STUCK)
    assert [received.request for received in bedrock.requests] == [on_wire(STUCK)]
    assert not reports[0].applied
    assert "not applied" in log.text


def test_report_mode_reports_a_fault_that_botocore_itself_refuses(client):
    reports = []
    bedrock_guard.install(mode="report", on_repair=reports.append)
    with pytest.raises(ParamValidationError):
        client.converse(modelId=PLAIN, **req(U("q"), system=[""]))
    assert [report.repairs[0].rule for report in reports] == ["blank-system"]


def test_a_call_that_cannot_connect_is_reported(reports):
    def refuse(**_):
        raise EndpointConnectionError(endpoint_url="nowhere")

    client = new_client(retries={"total_max_attempts": 1})
    client.meta.events.register("before-send", refuse)
    with pytest.raises(EndpointConnectionError):
        client.converse(**STUCK)
    assert len(reports) == 1


def test_a_report_and_a_line_name_the_request_and_how_it_ended(bedrock, client, reports, log):
    prefill = {"modelId": SONNET_4_6, **req(U("", "", "q"), A("so"))}
    extra = {"requestMetadata": {"tenant": "t1"}} if IS_CURRENT else {}
    client.converse(**prefill, **extra)
    bedrock.fail("Too many requests", code="ServiceQuotaExceededException")
    with pytest.raises(ClientError):
        client.converse(**prefill)
    ids = [received.request_id for received in bedrock.requests]
    assert [(r.succeeded, r.sends, r.request_id, r.metadata) for r in reports] == [
        (True, 2, ids[1], extra.get("requestMetadata", {})),
        (False, 1, ids[2], {}),
    ]
    first, second = log.records
    assert first.getMessage() == (
        "bedrock_guard: Converse succeeded, repairs applied: blank-text=2 trailing-assistant=1, "
        "1 new, at messages.1 messages.0.content.0 messages.0.content.1 "
        f"(request id {ids[1]}, sends 2, model {SONNET_4_6!r})"
    )
    assert (second.guard_request_id, second.guard_outcome) == (ids[2], "failed")
    assert (first.guard_rejected_first, second.guard_rejected_first) == (True, False)
    assert first.guard_metadata == extra.get("requestMetadata", {})
    assert second.guard_rules == {"blank-text": 2, "trailing-assistant": 1}


def test_one_line_when_the_guard_switches_on(client, log):
    bedrock_guard.install(mode="report")
    client.converse(modelId=PLAIN, messages=[U("q")])
    [line] = log.messages
    assert line.endswith("is on for every client, in report mode")


def test_that_line_waits_for_a_program_to_set_up_its_logging(server):
    call = f"boto3.client('bedrock-runtime').converse(modelId='m', messages=[{U('q')}])"
    script = f"import boto3, logging; logging.basicConfig(level='INFO'); {call}; {call}"
    assert python("-c", script, BEDROCK_GUARD="1").stderr.count("is on for every client") == 1


LIMIT = "The maximum tokens you requested exceeds the model limit of {}"


@pytest.mark.parametrize(
    ("errors", "fields", "reason", "why"),
    [
        (["SECRET went wrong"], req(U("q")), "unknown-error", "no rule knows the error's words"),
        ([], req(U("q"), stopSequences=["x"]), "rule-off", "stop-sequences answers it, but is off"),
        (
            ["Could not process image"],
            req(U("q", img())),
            "rule-off",
            "refused-upload=on-rejection",
        ),
        ([], req(U("q"), A("{")), "no-safe-repair", "the fault is known"),
        ([], req(U("")), "no-safe-repair", "the fault is known"),
        ([LIMIT.format(9)] * 2, req(U("q"), maxTokens=100), "repair-failed", "stayed after"),
        (
            [LIMIT.format(99 - n) for n in range(13)],
            req(U("q"), maxTokens=100),
            "out-of-resends",
            "resends ran out",
        ),
        (
            ["messages.0.content.1: SECRET"] * 2,
            req(U("a"), A(""), U("", "b")),
            "unknown-error",
            "names is messages.2.content.1 in your own request",
        ),
    ],
)
def test_one_warning_says_why_a_rejection_stays(
    errors, fields, reason, why, bedrock, client, reports, log
):
    bedrock.define_model(PLAIN, rejects=["prefill", "stop-sequences"])
    for error in errors:
        bedrock.fail(error)
    metadata = {"requestMetadata": {"tenant": "t1"}} if IS_CURRENT else {}
    with pytest.raises(ClientError):
        client.converse(modelId=PLAIN, **fields, **metadata)
    [warning] = [record for record in log.records if "not healed" in record.getMessage()]
    assert warning.levelname == "WARNING" and why in warning.getMessage()
    assert (warning.guard_reason, warning.guard_operation) == (reason, "Converse")
    assert warning.guard_metadata == metadata.get("requestMetadata", {})
    assert bedrock.requests[-1].request_id in warning.getMessage()
    assert "secret" not in log.text.lower()


def test_an_upload_that_stays_beside_a_tools_image_names_its_rule(client, reports, log):
    with pytest.raises(ClientError):
        client.converse(modelId=DEEPSEEK, **req(U("q", img()), A(use("a")), U(res("a", img()))))
    assert log.records[0].guard_reason == "rule-off"


def test_a_rejected_token_count_is_no_warning(bedrock, client, reports, log):
    bedrock.fail("The provided model doesn't support counting tokens.")
    with pytest.raises(ClientError):
        send(client, {"modelId": PLAIN, **req(U("q"))}, "CountTokens")
    assert [(each.levelname, each.guard_reason) for each in log.records] == [
        ("INFO", "unknown-error")
    ]


def test_report_mode_shows_each_faulty_call_with_no_logging_set_up(server):
    script = f"""
import boto3, contextlib
client = boto3.client("bedrock-runtime")
for _ in range(5):
    with contextlib.suppress(Exception):
        client.converse(**{STUCK!r})
"""
    assert python("-c", script, BEDROCK_GUARD="report").stderr.count("repairs not applied") == 5


def with_secrets(value, key=None):
    if isinstance(value, dict):
        return {name: with_secrets(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [with_secrets(item, key) for item in value]
    if isinstance(value, str) and value.strip() and key not in ("role", "type", "status", "ttl"):
        return f"{value}SECRET"
    return value


def test_no_content_at_any_level(bedrock, client, reports, log):
    for case in CASES:
        bedrock.define_model(case.model, like=case.model, rejects=case.rejects)
        try:
            client.converse(modelId=case.model, **with_secrets(case.request))
        except Exception:
            continue
    assert len({repair.rule for report in reports for repair in report.repairs}) > 20
    assert "secret" not in f"{log.text}{reports}".lower()


def test_a_report_that_cannot_be_built_does_not_stop_the_call(client, reports, log, monkeypatch):
    monkeypatch.setattr("bedrock_guard._engine.run.Outcome.repairs", explode)
    assert client.converse(**STUCK)
    assert "could not report a call: KeyError" in log.text


def explode(*args, **kwargs):
    raise KeyError("SECRET")


def test_a_rule_that_raises_sends_the_original(bedrock, client, reports, log, monkeypatch):
    monkeypatch.setattr("bedrock_guard._rules.tool_values.underscored", explode)
    with pytest.raises(ClientError):
        client.converse(**STUCK)
    assert bedrock.requests[0].request == on_wire(STUCK)
    assert "KeyError" in log.text and "in tool_name" in log.text and "SECRET" not in log.text


@pytest.mark.parametrize("operation", ["Converse", "ConverseStream"])
def test_a_failure_while_healing_gives_bedrocks_error(
    operation, bedrock, client, reports, log, monkeypatch
):
    bedrock.reject_in_stream = True
    monkeypatch.setattr(Healing, "next_request", explode)
    with pytest.raises(ClientError, match="prefill"):
        send(client, {"modelId": SONNET_4_6, **req(U("q"), A("so"))}, operation)
    assert [record.levelname for record in log.records] == ["ERROR"]


@pytest.mark.parametrize("operation", ["Converse", "ConverseStream"])
def test_a_callback_that_raises_does_not_stop_the_repair(operation, client, log):
    bedrock_guard.install(on_repair=explode)
    assert send(client, STUCK, operation)
    assert "callback raised: KeyError" in log.text and "SECRET" not in log.text
