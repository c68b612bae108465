"""A LangGraph agent with a checkpointer and ChatBedrock, which calls InvokeModel."""

import sys

from langchain_aws import ChatBedrock
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

model_id, scenario, streaming = sys.argv[1:]


@tool("current" if scenario == "interrupted" else "weather.current")
def current(city: str) -> str:
    """Current weather."""
    return f"sunny in {city}"


model = ChatBedrock(model=model_id, streaming=streaming == "True").bind_tools([current])
graph = StateGraph(MessagesState)
graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
graph.add_node("tools", ToolNode([current]))
graph.add_edge(START, "model")
graph.add_conditional_edges("model", tools_condition)
graph.add_edge("tools", "model")
stops = ["tools"] if scenario == "interrupted" else []
agent = graph.compile(checkpointer=InMemorySaver(), interrupt_before=stops)

thread = {"configurable": {"thread_id": "1"}}
state = agent.invoke({"messages": [("user", "Weather in Oslo?")]}, thread)
if scenario == "interrupted":
    state = agent.invoke({"messages": [("user", "Never mind.")]}, thread)
print(state["messages"][-1].text)
