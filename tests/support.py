import base64
import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import boto3
import botocore
import pytest
from botocore.config import Config
from packaging.version import Version

from .cases.notation import use

ROOT = Path(__file__).parents[1]
RECORDINGS = ROOT.parent / "shared" / "recordings"

OFFLINE = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}


@functools.cache
def _session():
    return boto3.Session()  # shared, because loading the service model is slow


def new_client(**config):
    return _session().client("bedrock-runtime", config=Config(**config))


def send(client, request, operation="Converse"):
    """Make the call and read all of its reply."""
    if operation == "Converse":
        return client.converse(**request)
    if operation == "ConverseStream":
        return list(client.converse_stream(**request)["stream"])
    if not hasattr(client, "count_tokens"):
        pytest.skip("this botocore has no CountTokens")
    converse = {key: value for key, value in request.items() if key != "modelId"}
    return client.count_tokens(modelId=request["modelId"], input={"converse": converse})


def on_wire(request):
    """The body that botocore makes of this request, parsed."""
    body = {key: value for key, value in request.items() if key != "modelId"}
    return json.loads(json.dumps(body, default=lambda blob: base64.b64encode(blob).decode()))


def errors_of(bedrock):
    """Whether each send was rejected. The record then starts afresh."""
    found = [bool(received.error) for received in bedrock.requests]
    bedrock.last = bedrock.requests[-1].request
    bedrock.requests.clear()
    return found


def blocks_in(request, kind):
    """The bodies of one kind, those inside results too."""
    outer = [block for message in request["messages"] for block in message["content"]]
    nested = [
        each for block in outer for each in (block, *block.get("toolResult", {}).get("content", ()))
    ]
    return [block[kind] for block in nested if kind in block]


def rules_in(reports):
    return {repair.rule for report in reports for repair in report.repairs}


def recordings(name, decode=True):
    if not RECORDINGS.is_dir():
        if os.environ.get("REQUIRE_RECORDINGS"):
            pytest.fail(f"the recordings are required, and not in {RECORDINGS}")
        pytest.skip("the recordings are not beside this checkout")
    lines = (RECORDINGS / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line, object_hook=decode_blobs if decode else None) for line in lines]


def decode_blobs(fields):
    for key in fields.keys() & {"bytes", "redactedContent"}:
        fields[key] = base64.b64decode(fields[key])
    return fields


def python(*arguments, interpreter=sys.executable, cwd=ROOT, input=None, **variables):
    return subprocess.run(
        [str(interpreter), *map(str, arguments)],
        cwd=cwd,
        input=input,
        env={**os.environ, **variables},
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )


BOTOCORE = Version(botocore.__version__).release
# Older releases refuse block kinds and fields that some tests use.
IS_CURRENT = BOTOCORE >= (1, 45)
needs_current_botocore = pytest.mark.skipif(not IS_CURRENT, reason="needs a current botocore")


def call_every_tool(received):
    tools = received.request["toolConfig"]["tools"]
    return [use(f"id{n}", tool["toolSpec"]["name"]) for n, tool in enumerate(tools)]


def names_called(reply):
    if isinstance(reply, dict):
        return [block["toolUse"]["name"] for block in reply["output"]["message"]["content"]]
    starts = [
        event["contentBlockStart"]["start"] for event in reply if "contentBlockStart" in event
    ]
    return [start["toolUse"]["name"] for start in starts if "toolUse" in start]


class Connection:
    """A response body that notes how far it was read, and whether it was closed."""

    def __init__(self, *chunks):
        self.unread, self.closed = list(chunks), False

    def stream(self):
        while self.unread:
            if isinstance(chunk := self.unread.pop(0), Exception):
                raise chunk
            yield chunk

    def close(self):
        self.closed = True
