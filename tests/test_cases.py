"""Every case, through a real boto3 client."""

import copy
from importlib import import_module
from pkgutil import iter_modules

import pytest
from botocore.exceptions import ClientError, ParamValidationError

import bedrock_guard
from bedrock_guard import _rules
from bedrock_guard._rules.order import RULES
from bedrock_guard._rules.rule import DECLARED

from .cases import CASES
from .support import IS_CURRENT, new_client, on_wire, rules_in, send

EVERY_RULE_ON = {rule.name: "on-rejection" for rule in RULES.values() if rule.timing == "off"}
# These have test files of their own.
TESTED_APART = {
    "extra-field",
    "image-size",
    "context-overflow",
    "refused-upload",
    "tool-reference",
    "plain-form",
    "first-event",
}
HEALED = [case for case in CASES if case.resends]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def request_for(case, bedrock):
    if case.rejects:
        bedrock.define_model(case.model, rejects=case.rejects)
    request = {"modelId": case.model, **copy.deepcopy(case.request)}
    if not IS_CURRENT:
        try:
            bedrock.define_model("example.probe")
            new_client().converse(**{**(case.wire or case.request), "modelId": "example.probe"})
            if case.resends:
                new_client().converse(**{**case.request, "modelId": "example.probe"})
        except ParamValidationError:
            pytest.skip("this botocore is older than the case's fields")
        except ClientError:
            pass
        bedrock.requests.clear()
    return request


@pytest.mark.parametrize(
    ("case", "operation"),
    [
        pytest.param(case, operation, id=f"{operation}-{case.name}")
        for case in CASES
        for operation in ("Converse", "ConverseStream", "in-stream", "CountTokens")
        if operation != "in-stream" or case.resends
        if operation != "CountTokens" or "inferenceConfig" not in case.request
    ],
)
def test_case(case, operation, bedrock, client):
    if operation == "in-stream":
        bedrock.reject_in_stream, operation = True, "ConverseStream"
    request = request_for(case, bedrock)
    wire = on_wire(case.wire or case.request)
    if operation == "CountTokens":
        wire = {"input": {"converse": wire}}
    before = copy.deepcopy(request)

    if case.fails_unguarded:
        with pytest.raises((ClientError, ParamValidationError, TypeError, AttributeError)):
            send(client, request, operation)
    else:
        send(client, request, operation)
    unguarded = [received.body for received in bedrock.requests]
    bedrock.requests.clear()

    reports = []
    bedrock_guard.install(rules=EVERY_RULE_ON, on_repair=reports.append)
    send(client, request, operation)
    assert bedrock.requests[-1].request == wire
    assert len(bedrock.requests) == 1 + case.resends
    assert rules_in(reports) == set(case.rules.split())
    assert len(reports) == bool(case.rules)
    if not case.rules:
        assert [bedrock.requests[0].body] == unguarded

    send(client, request, operation)
    assert len(bedrock.requests) == 2 + case.resends
    assert bedrock.requests[-1].body == bedrock.requests[-2].body
    assert request == before


@each(
    [
        case
        for case in HEALED
        if "unanswered" not in case.rules
        and "point" not in case.rules
        and "document label" not in case.name
    ]
)
def test_a_model_that_accepts_the_shape_gets_it_unchanged(case, bedrock, client):
    request = request_for(case, bedrock)
    bedrock.define_model("example.tolerant")
    tolerant = {**request, "modelId": "example.tolerant"}
    client.converse(**tolerant)
    bedrock_guard.install(rules=EVERY_RULE_ON)
    client.converse(**request)
    client.converse(**tolerant)
    assert bedrock.requests[-1].body == bedrock.requests[0].body


@each([case for case in CASES if case.resends <= 1 and "tool-spec-name" not in case.rules])
def test_repair_gives_the_same_offline(case, bedrock):
    if case.rejects:
        bedrock.define_model(case.model, rejects=case.rejects)
    request = {"modelId": case.model, **case.request}
    repaired, repairs = bedrock_guard.repair(request)
    if case.resends:
        error = bedrock.judge(case.model, on_wire(repaired)).message
        repaired, repairs = bedrock_guard.repair(request, rules=EVERY_RULE_ON, error=error)
    assert repaired == {"modelId": case.model, **(case.wire or case.request)}
    assert {repair.rule for repair in repairs} == set(case.rules.split())
    assert (repaired is request) == (not case.rules)
    for repair in repairs:
        value = request
        for key in repair.path.split("."):
            value = value[int(key) if key.isdigit() else key]


def test_every_rule_has_a_case():
    assert {name for case in CASES for name in case.rules.split()} | TESTED_APART == {
        r.name for r in RULES.values()
    }


def test_no_module_of_rules_is_left_out_of_the_order():
    for module in iter_modules(_rules.__path__):
        import_module(f"{_rules.__name__}.{module.name}")
    assert set(DECLARED) == set(RULES.values())
