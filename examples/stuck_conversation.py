"""A stuck conversation, and the same call with the guard. Needs no AWS account."""

import logging

import boto3

import bedrock_guard
from bedrock_guard.testing import mock_bedrock

made_up_call = {"toolUseId": "tooluse_1", "name": "brain</arg_value>", "input": {}}
history = [
    {"role": "user", "content": [{"text": "What did we decide on Monday?"}]},
    {"role": "assistant", "content": [{"toolUse": made_up_call}]},
    {"role": "user", "content": [{"toolResult": {"toolUseId": "tooluse_1", "content": []}}]},
    {"role": "assistant", "content": [{"text": "I could not find it."}]},
]
tools = [{"toolSpec": {"name": "brain", "inputSchema": {"json": {"type": "object"}}}}]


def say_hi(client):
    reply = client.converse(
        modelId="zai.glm-4.7-flash",
        messages=[*history, {"role": "user", "content": [{"text": "hi"}]}],
        toolConfig={"tools": tools},
    )
    print("  reply:", reply["output"]["message"]["content"][0]["text"])


def show(report):
    for repair in report.repairs:
        print(f"  {repair.rule} at {repair.path}: {repair.detail}")


logging.getLogger("bedrock_guard").setLevel(logging.ERROR)  # show() prints the same
with mock_bedrock() as bedrock:
    bedrock.reply("Hello again!")
    client = boto3.client("bedrock-runtime")

    print('Saying "hi" to a stand-in for Bedrock, without the guard:')
    try:
        say_hi(client)
    except client.exceptions.ValidationException as error:
        print(" ", error)

    print("The same code, after bedrock_guard.install():")
    bedrock_guard.install(on_repair=show)
    say_hi(client)
