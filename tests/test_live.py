"""`pytest -m live`: checks the rules against the model that you name, on your own account."""

import json
import os
import time
from contextlib import suppress

import boto3
import pytest
from botocore.exceptions import ClientError, ParamValidationError

import bedrock_guard

from . import files, test_invoke
from .cases import CASES
from .cases.notation import CLAUDE, PLAIN, PROMPT, Case, U, earlier, img, req
from .support import needs_current_botocore, python
from .test_cases import EVERY_RULE_ON

VARIABLE = "BEDROCK_GUARD_LIVE_MODEL"
MAX_TOKENS = 32


def attempt(client, request):
    try:
        (client.invoke_model if "body" in request else client.converse)(**request)
    except (ParamValidationError, AttributeError, TypeError):  # it fails to describe some values
        return "refused by botocore"
    except ClientError as error:
        message = error.response["Error"]["Message"]
        return message.removeprefix("The model returned the following errors: ")
    return "ok"


def cheap(request):
    """The least that the case allows: thinking needs room above its budget."""
    budget = (
        request.get("additionalModelRequestFields", {}).get("thinking", {}).get("budget_tokens", 0)
    )
    return {
        **request,
        "inferenceConfig": {**request.get("inferenceConfig", {}), "maxTokens": budget + MAX_TOKENS},
    }


def requests_for(model):
    """Each case's name and request. The cases for InvokeModel are sent to Claude only."""
    large = [
        Case(
            "image over 5 MB", "image-size", earlier(img("png", files.picture("png", 1200, 1200)))
        ),
        Case(
            "image over 8000 pixels",
            "image-size",
            earlier(img("png", files.picture("png", 8001, 8))),
        ),
    ]
    for case in (*CASES, *large):
        request = {"modelId": model, **cheap(case.request)}
        if case.rules == "max-tokens":  # it needs its high limit, so the prompt keeps it short
            request["messages"] = [U("Reply with one word.")]
            request["inferenceConfig"] = case.request["inferenceConfig"]
            request.pop("additionalModelRequestFields", None)
        if case.model != PROMPT:
            yield case.name, request
    for number, (rules, body, *_) in enumerate(test_invoke.CASES if "claude" in model else ()):
        if body["max_tokens"] < 2000:
            body = {**body, "max_tokens": MAX_TOKENS}
        yield f"InvokeModel {number}: {rules}", {"modelId": model, "body": json.dumps(body)}


def compare(client, model):
    """For each case, its name and the outcome without and with the guard."""
    assert (hello := attempt(client, cheap({"modelId": model, **req(U("hi"))}))) == "ok", hello
    rows = []
    for name, request in requests_for(model):
        bedrock_guard.uninstall()  # and forget, so that each case stands alone
        before = attempt(client, request)
        bedrock_guard.install(rules=EVERY_RULE_ON)
        rows.append((name, before, attempt(client, request)))
    return rows


def first_event_gaps(client, model):
    """The seconds from a stream's headers to its first event, which a waiting call is held up."""
    bedrock_guard.uninstall()
    for _ in range(3):
        stream = client.converse_stream(**cheap({"modelId": model, **req(U("hi"))}))["stream"]
        start = time.perf_counter()
        next(iter(stream))
        yield time.perf_counter() - start
        stream.close()


def verdict(before, after):
    if before == "ok":
        return "accepted" if after == "ok" else "HARMED"
    return "revived" if after == "ok" else "still fails"


def table(rows):
    lines = [f"{'case':<52}{'verdict':<13}{'before':<62}after"]
    for name, before, after in rows:
        lines.append(f"{name:<52.50}{verdict(before, after):<13}{before:<62.60}{after}")
    return "\n".join(lines)


@pytest.mark.live
@pytest.mark.skipif(not os.environ.get(VARIABLE), reason=f"set {VARIABLE} to a model id")
def test_live(capsys):
    client, model = boto3.client("bedrock-runtime"), os.environ[VARIABLE]
    rows = compare(client, model)
    with capsys.disabled():
        print(f"\n{table(rows)}")
        with suppress(ClientError):  # the model, or your policy, may allow no streams
            gaps = ", ".join(f"{gap:.3f} s" for gap in first_event_gaps(client, model))
            print(f"\nFrom a stream's headers to its first event: {gaps}")
    assert not [name for name, before, after in rows if verdict(before, after) == "HARMED"]


@needs_current_botocore
def test_the_live_command_against_the_stand_in(server):
    child = python("-m", "pytest", __file__, "-m", "live", "-q", **{VARIABLE: CLAUDE})
    assert child.returncode == 0, child.stdout
    verdicts = {line[:52].strip(): line[52:65].strip() for line in child.stdout.splitlines()}
    assert (verdicts["interrupted call"], verdicts["prefill"]) == ("revived", "accepted")
    assert child.stdout.partition("to its first event: ")[2].count(" s") >= 3
    assert "still fails" not in verdicts.values()
    assert verdicts["image over 5 MB"] == verdicts["InvokeModel 0: unanswered-call"] == "revived"
    sent = [received.request for received in server.requests]
    limits = [each.get("max_tokens") or each["inferenceConfig"]["maxTokens"] for each in sent]
    assert sum(limit > 2000 for limit in limits) == 6  # the max-tokens cases


def test_the_live_command_skips_without_a_model():
    assert (
        "1 skipped" in python("-m", "pytest", __file__, "-m", "live", "-q", **{VARIABLE: ""}).stdout
    )


def test_the_runner_tells_harm_and_stops_if_the_model_is_out_of_reach(bedrock, client):
    assert verdict("ok", "some error") == "HARMED"
    bedrock.fail("You don't have access", code="AccessDeniedException", status=403)
    with pytest.raises(AssertionError, match="don't have access"):
        compare(client, PLAIN)
