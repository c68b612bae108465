"""install(), uninstall(), attach(), and the variables."""

import functools
import json

import boto3
import botocore.client
import pytest
from botocore.exceptions import ClientError, ParamValidationError
from botocore.stub import Stubber

import bedrock_guard

from .cases.notation import PLAIN, SONNET_4_6, A, U, req
from .support import errors_of, new_client, python, rules_in
from .test_hook import EVENT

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
    for _ in range(2):
        bedrock_guard.install()
        bedrock_guard.install()
        made_meanwhile = new_client()
        assert is_guarded(client) and is_guarded(made_meanwhile)
        bedrock_guard.uninstall()
        assert not any(map(is_guarded, (client, made_meanwhile, new_client())))
    assert type(new_client()).__bases__ == (botocore.client.BaseClient,)


def test_uninstall_forgets_what_was_learned(bedrock, client):
    for _ in range(2):
        bedrock_guard.install()
        client.converse(modelId=SONNET_4_6, messages=[U("q"), A("so")])
        bedrock_guard.uninstall()
    assert errors_of(bedrock) == [True, False, True, False]


def test_a_patch_on_botocores_base_class_comes_and_goes_freely(client, monkeypatch):
    base, calls = botocore.client.BaseClient, []
    original = base._make_api_call
    bedrock_guard.install()
    with monkeypatch.context() as patch:
        patch.setattr(base, "_make_api_call", lambda *given: calls.append(1) or original(*given))
        assert is_guarded(client)
    assert is_guarded(client) and len(calls) == 1


def test_installing_again_reconfigures(client):
    bedrock_guard.install()
    bedrock_guard.install(rules={"blank-text": "off"})
    assert not is_guarded(client)


def test_attach_guards_one_client_and_wins_over_install(client):
    other = new_client()
    bedrock_guard.attach(client, mode="repair")
    assert is_guarded(client) and not is_guarded(other)
    bedrock_guard.install(mode="report")
    assert is_guarded(client) and not is_guarded(other)
    bedrock_guard.uninstall()
    assert is_guarded(client)


def test_attach_takes_from_install_what_it_is_not_given(client):
    reports = []
    rules = {"blank-text": "off", "leading-assistant": "off"}
    bedrock_guard.install(mode="report", rules=rules, on_repair=reports.append)
    bedrock_guard.attach(client, rules={"blank-text": "always"})
    with pytest.raises(ClientError):
        client.converse(modelId=PLAIN, messages=[A("", "a"), U("q")])
    assert (rules_in(reports), reports[0].applied) == ({"blank-text"}, False)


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
    assert type(s3).__bases__ == (botocore.client.BaseClient,)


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


def test_nothing_below_the_top_of_a_handlers_dict_is_changed(bedrock, client, reports):
    kept = dict(STUCK)
    client.meta.events.register("provide-client-params.bedrock-runtime", lambda **_: kept)
    client.converse()
    assert STUCK["messages"] == [U("", "hi")]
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
    with pytest.raises(ParamValidationError):
        client.converse(**STUCK, misspelt=1)
    client.converse(**STUCK)
    assert [report.applied for report in reports] == [False, True]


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
    monkeypatch.delattr(botocore.client.BaseClient, "_make_api_call")
    with pytest.raises(RuntimeError, match="have no _make_api_call"):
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


def load_dotenv(**variables):
    return f"import os; os.environ.update({variables})"


ON = load_dotenv(BEDROCK_GUARD="1")
UNINSTALL = "import bedrock_guard; bedrock_guard.uninstall()"
NEW = "client = boto3.client('bedrock-runtime')"


@pytest.mark.parametrize(
    ("at_start", "lines", "is_guarded"),
    [
        ("", [ON, "import boto3", NEW], True),
        ("", ["import boto3", ON, NEW], True),
        ("", ["import boto3", NEW, ON, NEW], True),
        ("", ["import boto3", ON, NEW, load_dotenv(BEDROCK_GUARD="0")], True),
        ("", ["import boto3", NEW, ON, "boto3.client('bedrock-runtime')"], False),
        ("", ["import boto3", ON, NEW, load_dotenv(BEDROCK_GUARD=""), NEW], False),
        ("", ["import boto3", load_dotenv(BEDROCK_GUARD="report"), NEW], False),
        ("", ["import boto3", ON, load_dotenv(BEDROCK_GUARD_RULES="blank-text=off"), NEW], False),
        ("", ["import boto3", ON, NEW, UNINSTALL], False),
        ("", ["import boto3", UNINSTALL, ON, NEW], False),
        ("0", [ON, "import boto3", NEW], False),
        ("1", ["import boto3", load_dotenv(BEDROCK_GUARD="0"), NEW], True),
    ],
)
def test_the_variable_set_by_the_program(at_start, lines, is_guarded, server):
    script = "\n".join([*lines, f"client.converse(**{STUCK})"])
    python("-c", script, BEDROCK_GUARD=at_start)
    assert errors_of(server) == [not is_guarded]


@pytest.mark.parametrize("value", ["", "0"])
def test_with_the_variable_unset_or_off_a_client_is_botocores_own(value, server):
    script = f"""
import boto3, sys
{NEW}
client.converse(modelId="m", messages=[{U("q")}])
handlers = client.meta.events._emitter._handlers.prefix_search("{EVENT}")
print(*(each.__module__ for each in (*type(client).__mro__, *handlers)))
print(*sys.modules)
print(*(type(finder).__module__ for finder in sys.meta_path))
"""
    in_the_client, loaded, finders = python("-c", script, BEDROCK_GUARD=value).stdout.splitlines()
    assert "bedrock_guard" not in in_the_client
    assert "._rules" not in loaded and "._boto" not in loaded
    assert ("bedrock_guard._startup" in finders) == (value != "0")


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


def test_the_variable_warns_if_it_cannot_install():
    script = "from bedrock_guard import _api; _api.install = None; import boto3; print('ran')"
    child = python("-c", script, BEDROCK_GUARD="1")
    assert child.stdout == "ran\n"
    assert "the guard is off" in child.stderr


def test_neither_start_up_nor_repair_loads_botocore():
    script = "import sys, bedrock_guard; bedrock_guard.repair({}); print('botocore' in sys.modules)"
    assert python("-c", script, BEDROCK_GUARD="1").stdout == "False\n"


@pytest.mark.parametrize("method", [None, "converse", "converse_stream"])
def test_a_clean_call_loads_no_rules_and_no_asyncio(method, server):
    call = f"client('bedrock-runtime').{method}(modelId='m', messages=[{U('q')}])"
    call = call if method else "client('s3')"
    script = f"import boto3, sys; boto3.{call}; print(*sys.modules)"
    plain, guarded = (set(python("-c", script, BEDROCK_GUARD=on).stdout.split()) for on in "01")
    assert "bedrock_guard._api" in guarded - plain
    assert "bedrock_guard._rules" not in guarded
    assert "asyncio" not in guarded - plain or method == "converse_stream"  # wrapt loads it


def test_rules_that_cannot_be_loaded_fail_open(server):
    broken = "import sys; sys.modules['bedrock_guard._engine'] = None"
    child = python("-c", broken + CALL, BEDROCK_GUARD="1")
    assert (child.stdout, "could not be loaded" in child.stderr) == ("ValidationException\n", True)


def test_threads_that_need_the_rules_at_the_same_moment(server):
    script = f"""
import boto3, threading, concurrent.futures
client, together = boto3.client("bedrock-runtime"), threading.Barrier(8)
work = lambda _: (together.wait(), client.converse(**{STUCK!r}))
print(len(list(concurrent.futures.ThreadPoolExecutor(8).map(work, range(8)))))
"""
    assert python("-c", script, BEDROCK_GUARD="1").stdout == "8\n"
    assert errors_of(server) == [False] * 8


@pytest.mark.parametrize("value", ["", "1"])
def test_threads_that_import_botocore_together(value):
    script = """
import faulthandler, threading
faulthandler.dump_traceback_later(30, exit=True)
threads = [
    threading.Thread(target=__import__, args=[f"botocore.{name}"]) for name in ("session", "client")
]
[thread.start() for thread in threads], [thread.join() for thread in threads]
"""
    assert python("-c", script, BEDROCK_GUARD=value).returncode == 0
