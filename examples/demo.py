"""Three stuck conversations, each without and with the guard. Needs no AWS account."""

import io
import logging
import random
from decimal import Decimal

import boto3
from botocore.exceptions import BotoCoreError, ClientError
from PIL import Image

import bedrock_guard
from bedrock_guard.testing import mock_bedrock


def history(name="search", arguments=None, output=None):
    call = {"toolUseId": "tooluse_1", "name": name, "input": arguments or {}}
    result = {"toolUseId": "tooluse_1", "content": [output or {"text": "Nothing found."}]}
    return [
        {"role": "user", "content": [{"text": "What did we decide on Monday?"}]},
        {"role": "assistant", "content": [{"toolUse": call}]},
        {"role": "user", "content": [{"toolResult": result}]},
        {"role": "assistant", "content": [{"text": "I could not find it."}]},
        {"role": "user", "content": [{"text": "hi"}]},
    ]


def screenshot():
    file = io.BytesIO()
    Image.frombytes("RGB", (1600, 1200), random.Random(0).randbytes(1600 * 1200 * 3)).save(
        file, "png"
    )
    return {"image": {"format": "png", "source": {"bytes": file.getvalue()}}}


STUCK = {
    "The model once made up a tool's name": history(name="brain</arg_value>"),
    "The history comes from DynamoDB, where every number is a Decimal": history(
        arguments={"days": Decimal(3)}
    ),
    "A tool once returned a screenshot of over 5 MB": history(output=screenshot()),
}
TOOLS = {"tools": [{"toolSpec": {"name": "search", "inputSchema": {"json": {"type": "object"}}}}]}


def say_hi(client, messages):
    try:
        reply = client.converse(
            modelId="us.anthropic.claude-sonnet-4-6", messages=messages, toolConfig=TOOLS
        )
    except (BotoCoreError, ClientError) as error:
        return " ".join(str(error).split())
    return reply["output"]["message"]["content"][0]["text"]


def show(report):
    for repair in report.repairs:
        print(f"  repair:  {repair.rule} at {repair.path}: {repair.detail}")


logging.getLogger("bedrock_guard").setLevel(logging.ERROR)  # show() prints the same
with mock_bedrock() as bedrock:
    bedrock.default_reply = "Hello again!"
    client = boto3.client("bedrock-runtime")
    for title, messages in STUCK.items():
        print(f"\n{title}.")
        bedrock_guard.uninstall()
        print("  without:", say_hi(client, messages))
        bedrock_guard.install(on_repair=show)
        print("  with:   ", say_hi(client, messages))
