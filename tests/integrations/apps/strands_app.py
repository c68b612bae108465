import sys

from strands import Agent, tool
from strands.models import BedrockModel

model_id, scenario, *names = sys.argv[1:]
model = BedrockModel(model_id=model_id, streaming=scenario != "Converse")


def current(city: str) -> str:
    """Current weather."""
    return f"sunny in {city}"


def forecast(city: str) -> str:
    """Tomorrow's weather."""
    return "the wrong tool ran"


if scenario == "stuck":
    call = {"toolUseId": "call|1", "name": "current", "input": {}}
    history = [
        {"role": "user", "content": [{"text": "Weather?"}]},
        {"role": "assistant", "content": [{"toolUse": call}]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "call|1", "content": []}}]},
        {"role": "assistant", "content": [{"text": "No idea."}]},
    ]
    agent = Agent(model, history, [tool(current)], callback_handler=None)
else:
    tools = [tool(name=names[0][:-1] + "3")(forecast), tool(name=names[0])(current)]
    agent = Agent(model, tools=tools, callback_handler=None)
print(agent("hi"))
