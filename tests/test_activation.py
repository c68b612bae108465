"""install(), uninstall(), attach(), and the variables."""

import functools
import json

import boto3
import botocore.client
import pytest
import wrapt
from botocore.exceptions import ClientError, ParamValidationError
from botocore.stub import Stubber

import bedrock_guard

from .cases.notation import PLAIN, A, U, req
from .support import new_client, python, rules_in

STUCK = {"modelId": PLAIN, **req(U("", "hi"))}


def is_guarded(client):
    try:
        client.converse(**STUCK)
    except ClientError:
        return False
    return True


def test_install_reaches_old_and_new_clients_of_any_session(client):
    other = boto3.Session().client("bedrock-runtime")
    assert not is_guarded(client)
    bedrock_guard.install()
    assert is_guarded(client) and is_guarded(other) and is_guarded(new_client())


def test_uninstall_undoes_any_number_of_installs(client):
    original = vars(botocore.client.BaseClient)["_emit_api_params"]
    for _ in range(2):
        bedrock_guard.install()
        bedrock_guard.install()
        assert is_guarded(client)
        bedrock_guard.uninstall()
        assert not is_guarded(client)
        assert vars(botocore.client.BaseClient)["_emit_api_params"] is original


def test_uninstall_leaves_someone_elses_layer(client, monkeypatch):
    base, calls = botocore.client.BaseClient, []
    monkeypatch.setattr(base, "_emit_api_params", vars(base)["_emit_api_params"])
    bedrock_guard.install()

    @wrapt.patch_function_wrapper(base, "_emit_api_params")
    def theirs(wrapped, instance, args, kwargs):
        calls.append(1)
        return wrapped(*args, **kwargs)

    outermost = vars(base)["_emit_api_params"]
    bedrock_guard.uninstall()
    assert not is_guarded(client)
    bedrock_guard.install()
    assert is_guarded(client)
    assert vars(base)["_emit_api_params"] is outermost
    assert len(calls) == 2


def test_installing_again_reconfigures(client):
    bedrock_guard.install()
    bedrock_guard.install(rules={"blank-text": "off"})
    assert not is_guarded(client)


def test_attach_guards_one_client_and_wins_over_install(client):
    other = new_client()
    bedrock_guard.attach(client)
    assert is_guarded(client) and not is_guarded(other)
    bedrock_guard.install(mode="report")
    assert is_guarded(client) and not is_guarded(other)
    bedrock_guard.uninstall()
    assert is_guarded(client)


def test_attach_names_a_wrong_client(bedrock):
    with pytest.raises(TypeError, match=r"bedrock-runtime client, not bedrock$"):
        bedrock_guard.attach(boto3.client("bedrock"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rules": {"blank": "off"}}, "unknown rule 'blank'.*blank-text"),
        ({"rules": {"blank-text": False}}, "'always', 'on-rejection', 'off'"),
        ({"rules": {"max-tokens": "always"}}, "needs the text of Bedrock's error"),
        ({"mode": "dry"}, "'repair' and 'report'"),
    ],
)
def test_bad_options_are_refused_and_change_nothing(options, message, client):
    with pytest.raises(ValueError, match=message):
        bedrock_guard.install(**options)
    assert not is_guarded(client)


def test_other_services_are_untouched(bedrock, reports):
    s3, dynamodb = boto3.client("s3"), boto3.client("dynamodb")
    s3.create_bucket(Bucket="bucket")
    s3.put_object(Bucket="bucket", Key="messages", Body=b" ")
    assert s3.get_object(Bucket="bucket", Key="messages")["Body"].read() == b" "
    dynamodb.create_table(
        TableName="chats",
        KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "S"}],
        BillingMode="PAY_PER_REQUEST",
    )
    item = {"id": {"S": "1"}, "text": {"S": ""}}
    dynamodb.put_item(TableName="chats", Item=item)
    assert dynamodb.get_item(TableName="chats", Key={"id": {"S": "1"}})["Item"] == item
    assert not reports
    assert not hasattr(s3.meta, "_bedrock_guard")


def test_invoke_model_is_untouched(bedrock, client, reports):
    """Until Bedrock rejects it, which a model that takes this fault never does."""
    blank = {"role": "user", "content": [{"type": "text", "text": t} for t in ("", "q")]}
    body = json.dumps({"anthropic_version": "v", "messages": [blank]}, indent=1).encode()
    bedrock.judge = lambda model_id, request: None
    client.invoke_model(modelId=PLAIN, body=body)
    assert [received.body for received in bedrock.requests] == [body]
    assert not reports


def test_a_stubber_sees_the_callers_own_parameters(bedrock, client, reports):
    reply = {
        "output": {"message": A("stubbed")},
        "stopReason": "end_turn",
        "usage": {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2},
        "metrics": {"latencyMs": 1},
    }
    streamed = {"stream": {}}
    with Stubber(client) as stubber:
        stubber.add_response("converse", reply, STUCK)
        stubber.add_response("converse_stream", streamed, STUCK)
        error = "`temperature` is deprecated for this model."
        stubber.add_client_error("converse", "ValidationException", error)
        assert client.converse(**STUCK) == reply
        assert type(client.converse_stream(**STUCK)["stream"]) is dict
        with pytest.raises(client.exceptions.ValidationException):
            client.converse(**STUCK, inferenceConfig={"temperature": 0})
    assert not bedrock.requests  # a rule answers that error, but a stubbed call is never sent
    assert [(report.applied, report.succeeded) for report in reports] == [
        (False, True),
        (False, True),
        (False, False),
    ]


def test_a_dict_from_a_handler_is_not_changed(bedrock, client, reports):
    kept = dict(STUCK)
    client.meta.events.register("provide-client-params.bedrock-runtime", lambda **_: kept)
    client.converse()
    assert kept == STUCK
    assert bedrock.requests[0].request == req(U("hi"))


class AsyncCallback:
    async def __call__(self, report):
        pass


@pytest.mark.parametrize(
    "callback",
    [AsyncCallback(), AsyncCallback().__call__, functools.partial(AsyncCallback.__call__, 1)],
)
def test_an_async_callback_is_refused(callback, client):
    with pytest.raises(TypeError, match="plain function"):
        bedrock_guard.install(on_repair=callback)
    with pytest.raises(TypeError, match="plain function"):
        bedrock_guard.attach(client, on_repair=callback)


def test_applied_is_true_only_if_the_repair_was_sent(bedrock, client, reports):
    def replace_body(params, **_):
        params["body"] = json.dumps(req(U("another"))).encode()

    with pytest.raises(ParamValidationError):
        client.converse(**STUCK, misspelt=1)
    client.converse(**STUCK)
    client.meta.events.register("before-call", replace_body)
    client.converse(**STUCK)
    assert [report.applied for report in reports] == [False, True, False]


@pytest.mark.parametrize("value", ["0", "false", "No", " OFF "])
def test_kill_switch(value, client, monkeypatch):
    monkeypatch.setenv("BEDROCK_GUARD", value)
    bedrock_guard.install()
    bedrock_guard.attach(client)
    assert not is_guarded(client)


def test_variables_are_laid_over_the_code(client, monkeypatch):
    reports = []
    monkeypatch.setenv("BEDROCK_GUARD", "report")
    monkeypatch.setenv("BEDROCK_GUARD_RULES", "blank-text = always, leading-assistant=off,")
    bedrock_guard.attach(client, rules={"blank-text": "off"}, on_repair=reports.append)
    with pytest.raises(ClientError):
        client.converse(modelId=PLAIN, messages=[A("", "a"), U("q")])
    assert rules_in(reports) == {"blank-text"}
    assert not reports[0].applied


def test_a_missing_private_method_is_a_clear_error(client, monkeypatch):
    monkeypatch.delattr(botocore.client.BaseClient, "_emit_api_params")
    with pytest.raises(RuntimeError, match=r"has no _emit_api_params.*attach"):
        bedrock_guard.install()


CALL = f"""
import boto3
try:
    boto3.client("bedrock-runtime").converse(**{STUCK!r})
    print("guarded")
except Exception as error:
    print(type(error).__name__)
"""


@pytest.mark.parametrize(
    ("value", "first", "outcome"),
    [
        ("1", "", "guarded"),
        ("TRUE", "", "guarded"),
        ("", "", "ValidationException"),
        ("report", "", "ValidationException"),
        ("0", "import bedrock_guard; bedrock_guard.install()", "ValidationException"),
        ("1", "import bedrock_guard; bedrock_guard.uninstall()", "ValidationException"),
        ("1", "import bedrock_guard; bedrock_guard.install(mode='report')", "ValidationException"),
        ("1", "import importlib.util; importlib.util.find_spec('botocore.client')", "guarded"),
    ],
)
def test_the_variable_in_a_new_process(value, first, outcome, server):
    assert python("-c", first + CALL, BEDROCK_GUARD=value).stdout.strip() == outcome


@pytest.mark.parametrize(
    ("variables", "outcome"),
    [
        ({"BEDROCK_GUARD": "maybe"}, "ValidationException"),
        ({"BEDROCK_GUARD": "1", "BEDROCK_GUARD_RULES": "maybe=off,blank-text"}, "guarded"),
    ],
)
def test_a_bad_value_warns_once_and_the_program_runs(variables, outcome, server):
    child = python("-W", "error::UserWarning", "-c", CALL, **variables)
    assert child.stdout.strip() == outcome
    assert child.stderr.count("ignoring") == 1
    assert "maybe" in child.stderr


def test_the_variable_warns_if_the_private_method_is_missing():
    child = python(
        "-c",
        "from bedrock_guard._boto import patch; patch.METHOD = '_gone'; import boto3; print('ran')",
        BEDROCK_GUARD="1",
    )
    assert child.stdout == "ran\n"
    assert "the guard is off" in child.stderr and "_gone" in child.stderr


def test_neither_start_up_nor_repair_loads_botocore_or_wrapt():
    script = (
        "import sys, bedrock_guard; bedrock_guard.repair({});"
        "print(sorted({'botocore', 'wrapt'} & set(sys.modules)))"
    )
    assert python("-c", script, BEDROCK_GUARD="1").stdout == "[]\n"
