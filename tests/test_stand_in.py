"""mock_bedrock() itself. The HTTP layer is a recorder here, so nothing can be sent."""

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError
from botocore.httpsession import URLLib3Session

import bedrock_guard
from bedrock_guard.testing import mock_bedrock

from .cases.notation import CLAUDE, NOVA_LITE, PLAIN, SONNET_4_6, A, U, req
from .support import ROOT, errors_of, needs_current_botocore, python, send

HELLO = {"modelId": PLAIN, **req(U("hi"))}


@pytest.fixture
def escaped(monkeypatch):
    urls = []

    def record(session, request):
        urls.append(request.url)
        raise AssertionError("this would have been sent")

    monkeypatch.setattr(URLLib3Session, "send", record)
    return urls


@pytest.mark.parametrize("server", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"config": Config(use_dualstack_endpoint=True)},
        {"config": Config(use_fips_endpoint=True)},
        {"config": Config(proxies={"https": "http://proxy.invalid"})},
        {"endpoint_url": "https://vpce-1.bedrock-runtime.us-east-1.vpce.amazonaws.com"},
        {"endpoint_url": "https://gateway.invalid/bedrock"},
    ],
    ids=["plain", "dual-stack", "FIPS", "proxy", "VPC", "gateway"],
)
def test_no_client_gets_past_it(options, server, escaped):
    session = boto3.Session()
    early = session.client("bedrock-runtime", **options)
    with mock_bedrock(server=server) as bedrock:
        for client in (early, session.client("bedrock-runtime", **options)):
            client.converse(**HELLO)
            assert send(client, HELLO, "ConverseStream")
            client.invoke_model(modelId=PLAIN, body=b"{}")
    assert (len(bedrock.requests), escaped) == (6, [])
    with pytest.raises(AssertionError, match="would have been sent"):
        early.converse(**HELLO)


@needs_current_botocore
def test_an_endpoint_in_the_config_file_and_an_operation_that_it_lacks(
    escaped, tmp_path, monkeypatch
):
    (tmp_path / "config").write_text("[default]\nendpoint_url = https://gateway.invalid\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    with mock_bedrock() as bedrock:
        client = boto3.Session().client("bedrock-runtime")
        client.converse(**HELLO)
        with pytest.raises(ClientError, match="serves only"):
            client.list_async_invokes()
    assert (len(bedrock.requests), escaped) == (1, [])


def test_the_environment_cannot_steer_a_child_past_it(tmp_path, monkeypatch):
    (tmp_path / "config").write_text(
        "[default]\nignore_configured_endpoint_urls = true\nuse_fips_endpoint = true\n"
    )
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    for name in ("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "AWS_USE_DUALSTACK_ENDPOINT"):
        monkeypatch.setenv(name, "true")
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "http_proxy"):
        monkeypatch.setenv(name, "http://elsewhere.invalid")
    monkeypatch.setenv("no_proxy", "")
    script = f"""
import boto3, botocore.httpsession
def record(session, request):
    print(request.url, session._proxy_config.proxy_url_for(request.url))
    raise SystemExit
botocore.httpsession.URLLib3Session.send = record
boto3.client("bedrock-runtime").converse(**{HELLO})
"""
    with mock_bedrock(server=True) as bedrock:
        child = python("-c", script)
    assert child.stdout == f"{bedrock.endpoint_url}/model/{PLAIN}/converse None\n", child.stderr


def test_each_block_has_an_empty_memory_and_leaves_the_guard_installed():
    bedrock_guard.install()
    for _ in range(2):
        with mock_bedrock() as bedrock:
            boto3.client("bedrock-runtime").converse(modelId=SONNET_4_6, messages=[U("q"), A("so")])
        assert errors_of(bedrock) == [True, False]


@needs_current_botocore
def test_stop_reasons_and_streamed_citations(bedrock, client):
    citation = {
        "title": "t",
        "location": {"documentPage": {"documentIndex": 0, "start": 1, "end": 2}},
    }
    bedrock.reply(
        "cut",
        [{"citationsContent": {"content": [{"text": "a"}], "citations": [citation]}}],
        stop_reason="max_tokens",
    )
    assert client.converse(**HELLO)["stopReason"] == "max_tokens"
    events = send(client, HELLO, "ConverseStream")
    deltas = [
        event["contentBlockDelta"]["delta"] for event in events if "contentBlockDelta" in event
    ]
    assert deltas == [{"citation": citation}, {"text": "a"}]
    assert events[-2] == {"messageStop": {"stopReason": "max_tokens"}}


def test_nova_lite_takes_whitespace(bedrock):
    assert not bedrock.judge(NOVA_LITE, req(U(" ", "q")))
    assert bedrock.judge(CLAUDE, req(U(" ", "q")))


def test_a_users_code_passes_mypy(tmp_path):
    pytest.importorskip("mypy_boto3_bedrock_runtime")
    (tmp_path / "app.py").write_text("""
import boto3
from mypy_boto3_bedrock_runtime.type_defs import (
    ContentBlockTypeDef, ConverseRequestTypeDef, InvokeModelRequestTypeDef,
)

import bedrock_guard
from bedrock_guard.testing import MockBedrock, mock_bedrock

def check(
    bedrock: MockBedrock, one: ConverseRequestTypeDef, other: InvokeModelRequestTypeDef
) -> str | None:
    blocks: list[ContentBlockTypeDef] = [{"text": "hi"}]
    bedrock.reply(blocks, "text", stop_reason="max_tokens")
    one = bedrock_guard.repair(one).request
    boto3.client("bedrock-runtime").invoke_model(**bedrock_guard.repair(other).request)
    bedrock_guard.install(on_repair=lambda r: print(r.sends + 1, r.metadata.get("k")))
    return bedrock.requests[0].error

with mock_bedrock() as stand_in:
    check(stand_in, {"modelId": "m"}, {"modelId": "m"})
""")
    child = python(
        "-m",
        "mypy",
        "--strict",
        "--follow-imports=silent",
        "app.py",
        cwd=tmp_path,
        MYPYPATH=str(ROOT),
    )
    assert child.returncode == 0, child.stdout
