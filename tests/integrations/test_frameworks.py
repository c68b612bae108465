"""Unmodified frameworks, in a child process whose only sign of the guard is the variable."""

from pathlib import Path

import pytest

from ..cases.notation import CLAUDE, use
from ..support import python

pytestmark = pytest.mark.parametrize("app", ["langchain", "llamaindex", "pydantic", "strands"])

APPS = Path(__file__).parent / "apps"
LONG_NAME = "look_up_the_current_weather_conditions_for_a_city_anywhere_on_earth_v2"


def run(app, *arguments, guard):
    return python(
        APPS / f"{app}_app.py",
        CLAUDE,
        *arguments,
        BEDROCK_GUARD=guard,
        OTEL_SDK_DISABLED="true",
        LANGSMITH_TRACING="false",
        DO_NOT_TRACK="1",
    )


def test_a_stuck_history_is_revived(app, server):
    assert run(app, "stuck", guard="").returncode != 0
    assert server.requests and all(received.error for received in server.requests)
    child = run(app, "stuck", guard="1")
    assert child.stdout.strip().endswith("OK"), child.stderr


@pytest.mark.parametrize("operation", ["Converse", "ConverseStream"])
def test_a_tool_loop_with_a_70_character_name(app, operation, server):
    def act(received):
        last = received.request["messages"][-1]["content"][0]
        if "toolResult" in last:
            return f"The tool said {last['toolResult']['content']}"
        specs = [tool["toolSpec"] for tool in received.request["toolConfig"]["tools"]]
        [name] = [spec["name"] for spec in specs if "Current" in spec["description"]]
        return [use("tooluse_1", name, input={"city": "Oslo"})]

    assert len(LONG_NAME) == 70
    server.default_reply = act
    child = run(app, operation, LONG_NAME, guard="1")
    expected = "sunny in Oslo"
    if app == "strands":
        # The name comes back whole, and then Strands itself refuses to run a tool with so long a
        # name. The conversation goes on. If this fails, update docs/coverage.md.
        expected = f"tool_name=<{LONG_NAME}>, tool_name_max_length=<64>"
    assert expected in child.stdout, child.stdout + child.stderr
    assert [(each.operation, each.error) for each in server.requests] == [(operation, None)] * 2
