import asyncio
import sys

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.llms import ChatMessage
from llama_index.core.tools import FunctionTool
from llama_index.llms.bedrock_converse import BedrockConverse

model_id, scenario, *names = sys.argv[1:]
model = BedrockConverse(model=model_id, region_name="us-east-1", max_retries=1)


def current(city: str) -> str:
    """Current weather."""
    return f"sunny in {city}"


def forecast(city: str) -> str:
    """Tomorrow's weather."""
    return "the wrong tool ran"


async def tool_loop():
    tools = [
        FunctionTool.from_defaults(forecast, name=names[0][:-1] + "3"),
        FunctionTool.from_defaults(current, name=names[0]),
    ]
    agent = FunctionAgent(llm=model, tools=tools, streaming=scenario != "Converse")
    return await agent.run("hi")


if scenario == "stuck":
    trimmed = ChatMessage(role="tool", content="sunny", additional_kwargs={"tool_call_id": "a"})
    print(model.chat([trimmed, ChatMessage("hi")]).message.content)
else:
    print(asyncio.run(tool_loop()))
