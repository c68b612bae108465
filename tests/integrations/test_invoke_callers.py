"""Unmodified callers of InvokeModel, and the example for the Anthropic SDK."""

from pathlib import Path

import pytest

from ..cases.notation import CLAUDE, use
from ..support import python

APP = Path(__file__).parent / "apps" / "langgraph_app.py"
QUIET = {"OTEL_SDK_DISABLED": "true", "LANGSMITH_TRACING": "false", "DO_NOT_TRACK": "1"}


def act(received):
    messages = received.request["messages"]
    if len(messages) > 1:
        return f"I saw {messages[-1]['content']}"
    return [use("toolu_1", received.request["tools"][0]["name"], input={"city": "Oslo"})]


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(
    ("scenario", "expected"),
    [("interrupted", "[no result was recorded"), ("dotted", "sunny in Oslo")],
)
def test_langgraph_with_chat_bedrock(scenario, expected, streaming, server):
    server.default_reply = act
    child = python(APP, CLAUDE, scenario, streaming, **QUIET)
    assert "ValidationException" in child.stderr
    child = python(APP, CLAUDE, scenario, streaming, BEDROCK_GUARD="1", **QUIET)
    assert expected in child.stdout, child.stdout + child.stderr
    operation = "InvokeModelWithResponseStream" if streaming else "InvokeModel"
    assert {received.operation for received in server.requests} == {operation}


def test_the_example_for_the_anthropic_sdk():
    child = python("examples/anthropic_sdk.py", **QUIET)
    assert child.stdout == "unanswered-call\ntrailing-assistant\nOK\n", child.stderr
