"""Each peer's own pass over a history, given the same conversation in its own types."""


def _steps(request):
    """Each message as (role, text, call, result)."""
    for message in request["messages"]:
        found = {kind: body for block in message["content"] for kind, body in block.items()}
        yield message["role"], found.get("text"), found.get("toolUse"), found.get("toolResult")


def pydantic_ai(request):
    from pydantic_ai import messages as m

    history, name = [], None
    for role, text, call, result in _steps(request):
        if result:
            part = m.ToolReturnPart(name, result["content"][0]["text"], result["toolUseId"])
            history.append(m.ModelRequest([part]))
        elif role == "user":
            history.append(m.ModelRequest([m.UserPromptPart(text)]))
        else:
            name = call and call["name"]
            calls = [m.ToolCallPart(name, call["input"], call["toolUseId"])] if call else []
            history.append(m.ModelResponse([m.TextPart(text), *calls]))
    return lambda: m.repair_messages(history)


def llama_index(request):
    from llama_index.core.llms import ChatMessage
    from llama_index.llms.bedrock_converse.utils import messages_to_converse_messages

    history = []
    for role, text, call, result in _steps(request):
        extra = {"tool_calls": [call]} if call else {}
        if result:
            role, text = "tool", result["content"][0]["text"]
            extra = {"tool_call_id": result["toolUseId"]}
        history.append(ChatMessage(role=role, content=text, additional_kwargs=extra))
    return lambda: messages_to_converse_messages(history)


def langchain_aws(request):
    from langchain_aws.chat_models.bedrock_converse import _messages_to_bedrock
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

    history = []
    for role, text, call, result in _steps(request):
        if result:
            history.append(
                ToolMessage(result["content"][0]["text"], tool_call_id=result["toolUseId"])
            )
        elif role == "user":
            history.append(HumanMessage(text))
        else:
            calls = (
                [{"id": call["toolUseId"], "name": call["name"], "args": call["input"]}]
                if call
                else []
            )
            history.append(AIMessage(text, tool_calls=calls))
    return lambda: _messages_to_bedrock(history)


def strands(request):
    from strands.event_loop.streaming import _normalize_messages

    return lambda: _normalize_messages(request["messages"])


def turnsafe(body):
    from turnsafe import repair

    return lambda: repair(body["messages"], provider="anthropic")


def tool_call_repair(body):
    from toolrepair import repair

    return lambda: repair(body["messages"], format="anthropic")


# These take a Converse request.
PEERS = {
    "pydantic-ai-slim": pydantic_ai,
    "llama-index-llms-bedrock-converse": llama_index,
    "langchain-aws": langchain_aws,
    "strands-agents": strands,
}

# These take an Anthropic body. Each copies the history itself, so the copy is part of its time.
ANTHROPIC_PEERS = {"turnsafe": turnsafe, "tool-call-repair": tool_call_repair}
