import functools
import operator
import sys

from langchain_aws import ChatBedrockConverse
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool

model_id, scenario, *names = sys.argv[1:]
model = ChatBedrockConverse(model=model_id)


def current(city: str) -> str:
    """Current weather."""
    return f"sunny in {city}"


def forecast(city: str) -> str:
    """Tomorrow's weather."""
    return "the wrong tool ran"


if scenario == "stuck":
    call = {"id": "call|1", "name": "brain</arg_value>", "args": {}}
    history = [
        HumanMessage("Weather?"),
        AIMessage("", tool_calls=[call]),
        ToolMessage("", tool_call_id="call|1"),
    ]
    print(model.bind_tools([current]).invoke([*history, HumanMessage("hi")]).text)
else:
    tools = [tool(names[0][:-1] + "3")(forecast), tool(names[0])(current)]
    bound, history = model.bind_tools(tools), [HumanMessage("hi")]
    for _ in range(2):
        if scenario == "Converse":
            reply = bound.invoke(history)
        else:
            reply = functools.reduce(operator.add, bound.stream(history))
        history.append(reply)
        for call in reply.tool_calls:
            history += [each.invoke(call) for each in tools if each.name == call["name"]]
    print(reply.text)
