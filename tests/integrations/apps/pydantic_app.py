import asyncio
import sys

from pydantic_ai import Agent, Tool
from pydantic_ai.messages import (
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

model_id, scenario, *names = sys.argv[1:]


def current(city: str) -> str:
    """Current weather."""
    return f"sunny in {city}"


def forecast(city: str) -> str:
    """Tomorrow's weather."""
    return "the wrong tool ran"


async def main():
    if scenario == "stuck":
        history = [
            ModelRequest([UserPromptPart("Weather?")]),
            ModelResponse([ToolCallPart("brain</arg_value>", {}, "call|1")]),
            ModelRequest([ToolReturnPart("brain</arg_value>", "", "call|1")]),
            ModelResponse([TextPart("No idea."), TextPart(" ")]),
        ]
        agent = Agent(f"bedrock:{model_id}", tools=[current])
        return (await agent.run("hi", message_history=history)).output
    tools = [Tool(forecast, name=names[0][:-1] + "3"), Tool(current, name=names[0])]
    # With no limit of our own, pydantic-ai streams even in run().
    agent = Agent(f"bedrock:{model_id}", tools=tools, model_settings={"max_tokens": 100})
    if scenario == "Converse":
        return (await agent.run("hi")).output
    async with agent.run_stream("hi") as result:
        return await result.get_output()


print(asyncio.run(main()))
