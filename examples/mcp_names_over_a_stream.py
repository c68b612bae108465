"""A tool name that Bedrock refuses goes out as an alias, and comes back as itself."""

import boto3

import bedrock_guard
from bedrock_guard.testing import mock_bedrock

NAME = "github.issues/search"


def call_the_tool(received):
    alias = received.request["toolConfig"]["tools"][0]["toolSpec"]["name"]
    print("Bedrock sees:", alias)
    return [{"toolUse": {"toolUseId": "tooluse_1", "name": alias, "input": {"query": "bug"}}}]


bedrock_guard.install()
with mock_bedrock() as bedrock:
    bedrock.default_reply = call_the_tool
    spec = {"name": NAME, "inputSchema": {"json": {"type": "object"}}}
    reply = boto3.client("bedrock-runtime").converse_stream(
        modelId="us.amazon.nova-micro-v1:0",
        messages=[{"role": "user", "content": [{"text": "Find open bugs."}]}],
        toolConfig={"tools": [{"toolSpec": spec}]},
    )
    for event in reply["stream"]:
        if "contentBlockStart" in event:
            print("Your code sees:", event["contentBlockStart"]["start"]["toolUse"]["name"])
