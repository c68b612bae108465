"""Logs, reports, and failing open."""

import dataclasses
import logging

import pytest
from botocore.exceptions import ClientError, EndpointConnectionError, ParamValidationError

import bedrock_guard
from bedrock_guard._boto import call

from .cases import CASES
from .cases.notation import CLAUDE, PLAIN, SONNET_4_6, A, U, req, res, use
from .support import new_client, on_wire, send

STUCK = {"modelId": PLAIN, **req(U("q"), A("", use("a", "f!")), U(res("a")))}


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.DEBUG, "bedrock_guard")
    return caplog


def test_a_line_and_a_report_give_rule_path_and_deed(client, reports, log):
    client.converse(**STUCK)
    [report] = reports
    assert (report.operation, report.model_id, report.applied) == ("Converse", PLAIN, True)
    found = [(repair.rule, repair.path) for repair in report.repairs]
    assert found == [("blank-text", "messages.1.content.0"), ("tool-name", "messages.1.content.1")]
    for repair, line in zip(report.repairs, log.messages, strict=True):
        assert f"{repair.rule} at {repair.path}: {repair.detail}" in line
    for record, field in ((report, "applied"), (report.repairs[0], "rule")):
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(record, field, None)


def test_count_tokens_paths_are_into_its_own_request(client, reports):
    send(client, STUCK, "CountTokens")
    assert reports[0].repairs[0].path == "input.converse.messages.1.content.0"


def test_one_warning_per_rule_and_model(client, reports, log):
    for model in (PLAIN, PLAIN, CLAUDE):
        client.converse(modelId=model, messages=[U("", "", "q")])
    levels = [record.levelname[0] for record in log.records]
    assert "".join(levels) == "WDDDWD"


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
    monkeypatch.setattr(call, "best_answer", explode)
    with pytest.raises(ClientError, match="prefill"):
        send(client, {"modelId": SONNET_4_6, **req(U("q"), A("so"))}, operation)
    assert [record.levelname for record in log.records] == ["ERROR"]


@pytest.mark.parametrize("operation", ["Converse", "ConverseStream"])
def test_a_callback_that_raises_does_not_stop_the_repair(operation, client, log):
    bedrock_guard.install(on_repair=explode)
    assert send(client, STUCK, operation)
    assert "callback raised: KeyError" in log.text and "SECRET" not in log.text
