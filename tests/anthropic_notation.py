"""Anthropic bodies for tests, and a Converse request written as one."""

import base64
import json

import pytest

VERSION = "bedrock-2023-05-31"
MARK = {"type": "ephemeral"}


def body(*messages, **fields):
    return {"anthropic_version": VERSION, "max_tokens": 100, "messages": list(messages), **fields}


def _message(role):
    """One string is the whole content. Among several, it is a text block."""

    def make(*content):
        is_bare = len(content) == 1 and isinstance(content[0], str)
        blocks = [text(each) if isinstance(each, str) else each for each in content]
        return {"role": role, "content": content[0] if is_bare else blocks}

    return make


user, assistant, system = map(_message, ("user", "assistant", "system"))


def text(words, **keys):
    return {"type": "text", "text": words, **keys}


def call(id="a", name="f", **keys):
    return {"type": "tool_use", "id": id, "name": name, "input": {}, **keys}


def result(id="a", content="ok", **keys):
    return {"type": "tool_result", "tool_use_id": id, "content": content, **keys}


def thinking(signature="signed", **keys):
    return {"type": "thinking", "thinking": "hmm", "signature": signature, **keys}


def attached(kind, media_type, data):
    source = {"type": "base64", "media_type": media_type, "data": base64.b64encode(data).decode()}
    return {"type": kind, "source": source}


def tool(name="f", **keys):
    return {"name": name, "input_schema": {"type": "object"}, **keys}


def from_converse(request):
    messages = [{**each, "content": _blocks(each["content"])} for each in request["messages"]]
    names = {"maxTokens": "max_tokens", "topP": "top_p", "temperature": "temperature"}
    fields = {names[key]: value for key, value in request.get("inferenceConfig", {}).items()}
    fields.update(request.get("additionalModelRequestFields", {}))
    if "system" in request:
        fields["system"] = _blocks(request["system"])
    tools = _blocks(request["toolConfig"]["tools"]) if "toolConfig" in request else [tool()]
    return body(*messages, tools=tools, **fields)


def _blocks(content):
    blocks = []
    for [(kind, value)] in map(dict.items, content):
        if kind == "cachePoint":
            blocks[-1]["cache_control"] = {**value, **MARK}
        else:
            blocks.append(_block(kind, value))
    return blocks


def _block(kind, value):
    if kind == "toolUse":
        return call(value["toolUseId"], value["name"], input=value["input"])
    if kind == "toolResult":
        status = {"is_error": value["status"] == "error"} if "status" in value else {}
        return result(value["toolUseId"], _blocks(value["content"]), **status)
    if kind == "reasoningContent":
        return thinking(value["reasoningText"]["signature"])
    if kind == "image":
        return attached(kind, f"image/{value['format']}", value["source"]["bytes"])
    if kind == "document":
        options = {key: value[key] for key in value.keys() & {"citations"}}
        return {**attached(kind, "application/pdf", value["source"]["bytes"]), **options}
    if kind == "toolSpec":
        options = {key: value[key] for key in value.keys() - {"inputSchema"}}
        return tool(**options, input_schema=value["inputSchema"]["json"])
    if kind in _RENAMED:
        return {"type": _RENAMED[kind], **value}
    return text(value)


_RENAMED = {
    "toolAddition": "tool_addition",
    "toolRemoval": "tool_removal",
    "searchResult": "search_result",
}


def invoke(client, model, request, operation="InvokeModel"):
    """Make the call. Returns the reply's blocks."""
    data = request if isinstance(request, (str, bytes)) else json.dumps(request)
    if operation == "CountTokens":
        client.count_tokens(modelId=model, input={"invokeModel": {"body": data}})
        return []
    if operation == "InvokeModel":
        return json.load(client.invoke_model(modelId=model, body=data)["body"]).get("content")
    stream = client.invoke_model_with_response_stream(modelId=model, body=data)["body"]
    events = [json.loads(event["chunk"]["bytes"]) for event in stream]
    return [event["content_block"] for event in events if "content_block" in event]


def in_either_format(client, format, request):
    """Send a Converse request as it is, or as an Anthropic body."""
    if format == "converse":
        return client.converse(**request)
    return invoke(client, request["modelId"], from_converse(request))


each_format = pytest.mark.parametrize("format", ["converse", "anthropic"])
