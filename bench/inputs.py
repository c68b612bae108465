"""The requests that are timed."""

import base64
import json
import random
import string
from decimal import Decimal

MODEL = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
TOOL_NAMES = ("search_orders", "get_weather", "read_file")
CACHE_POINT = {"cachePoint": {"type": "default"}}


def tools(names=TOOL_NAMES):
    properties = {"query": {"type": "string", "description": "What to look for"}}
    schema = {"type": "object", "properties": properties, "required": ["query"]}
    specs = [
        {"name": name, "description": "Looks it up", "inputSchema": {"json": schema}}
        for name in names
    ]
    return {"tools": [{"toolSpec": spec} for spec in specs]}


def agent(count, names=TOOL_NAMES):
    """An agent's history: question, text and call, result, answer. Ids are like Bedrock's own."""
    chance = random.Random(count)
    messages = []
    while len(messages) < count + 4:
        call_id = "tooluse_" + "".join(
            chance.choices(string.ascii_letters + string.digits + "-_", k=22)
        )
        call = {"toolUseId": call_id, "name": chance.choice(names), "input": {"query": "order 17"}}
        result = {"toolUseId": call_id, "content": [{"text": "Shipped on Monday. " * 10}]}
        messages += [
            {"role": "user", "content": [{"text": "Where is my order? " * 3}]},
            {"role": "assistant", "content": [{"text": "Let me look."}, {"toolUse": call}]},
            {"role": "user", "content": [{"toolResult": result}]},
            {"role": "assistant", "content": [{"text": "It was shipped on Monday. " * 6}]},
        ]
    # An even count would end on the assistant, so it gets a second question in front.
    messages = messages[:count] if count % 2 else [messages[0], *messages[: count - 1]]
    request = {"modelId": MODEL, "messages": messages, "toolConfig": tools(names)}
    return json.loads(json.dumps({**request, "system": [{"text": "You help customers."}]}))


def chat(count):
    roles = ("user", "assistant")
    messages = [{"role": roles[n % 2], "content": [{"text": f"Message {n}"}]} for n in range(count)]
    return {"modelId": MODEL, "messages": messages}


def thinking(count):
    """Signed reasoning in every assistant turn, and the usual cache points."""
    request = agent(count)
    for n, message in enumerate(request["messages"]):
        if message["role"] == "assistant":
            thought = {"text": "The customer wants news. " * 8, "signature": f"{n:0>300}"}
            message["content"].insert(0, {"reasoningContent": {"reasoningText": thought}})
    for content in (
        request["system"],
        request["toolConfig"]["tools"],
        request["messages"][-1]["content"],
    ):
        content.append(CACHE_POINT)
    return request


def screenshots(count, size=2000):
    request = agent(count)
    image = {"format": "png", "source": {"bytes": b"\x89PNG\r\n\x1a\n" + bytes(size)}}
    for result in _bodies(request, "toolResult"):
        result["content"].append({"image": image})
    return request


def long_output(count, size):
    request = agent(count)
    for result in _bodies(request, "toolResult"):
        result["content"] = [{"text": "x" * size}]
    return request


def large_input():
    request = agent(10)
    rows = [{"id": n, "name": f"row {n}", "tags": ["a", "b"]} for n in range(20_000)]
    _bodies(request, "toolUse")[0]["input"] = {"rows": rows}
    return request


def from_dynamodb(request):
    """Every call has a number in its input, and every number is a Decimal."""
    for call in _bodies(request, "toolUse"):
        call["input"]["limit"] = 10
    return json.loads(json.dumps(request), parse_int=Decimal)


def from_json(request):
    return json.loads(json.dumps(request, default=lambda blob: base64.b64encode(blob).decode()))


def _bodies(request, kind):
    return [
        block[kind]
        for message in request["messages"]
        for block in message["content"]
        if kind in block
    ]


# Each spoils one message of an exchange: (question, call, result, answer).
POISONS = {
    "made-up name": lambda turns: turns[1][1]["toolUse"].update(name="brain</arg_value>"),
    "blank text": lambda turns: turns[1][0].update(text=" "),
    "empty result": lambda turns: turns[2][0]["toolResult"].update(content=[]),
    "blank message": lambda turns: turns[3][0].update(text=""),
    "interrupted call": lambda turns: turns[2].__setitem__(0, {"text": "Stop."}),
    "input as a string": lambda turns: turns[1][1]["toolUse"].update(input='{"query": "x"}'),
}


def poisoned(count, poisons=tuple(POISONS)):
    """One message in ten has a fault, of each kind in turn."""
    request = agent(count)
    contents = [message["content"] for message in request["messages"][1 - count % 2 :]]
    for n in range(count // 10):
        start = n * 10 // 4 * 4
        POISONS[poisons[n % len(poisons)]](contents[start : start + 4])
    return request


def one_fault(count, poison="made-up name"):
    request = agent(count)
    contents = [message["content"] for message in request["messages"][1 - count % 2 :]]
    start = count // 8 * 4
    POISONS[poison](contents[start : start + 4])
    return request


def interrupted(count):
    """The one fault that the peers repair too."""
    return one_fault(count, "interrupted call")
