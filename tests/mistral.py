"""Mistral's own validators as a judge of Converse wire bodies. The translation repairs nothing.

Only the `dev` extra has mistral-common, so import this with `pytest.importorskip("tests.mistral")`.
"""

import json
from itertools import groupby

from mistral_common.exceptions import MistralCommonException
from mistral_common.protocol.instruct.chunk import ImageURLChunk, TextChunk
from mistral_common.protocol.instruct.messages import (
    AssistantMessage,
    SystemMessage,
    ToolMessage,
    UserMessage,
)
from mistral_common.protocol.instruct.request import ChatCompletionRequest
from mistral_common.protocol.instruct.tool_calls import Function, FunctionCall, Tool, ToolCall
from mistral_common.protocol.instruct.validator import (
    MistralRequestValidatorV3,
    MistralRequestValidatorV13,
    ValidationMode,
)
from pydantic import ValidationError

VALIDATORS = {3: MistralRequestValidatorV3, 13: MistralRequestValidatorV13}


def objection(body, version):
    """The text with which validator 3 or 13 refuses this body in serving mode, or None."""
    validator = VALIDATORS[version](ValidationMode.serving)
    try:
        validator.validate_request(translate(body))
    except MistralCommonException as error:
        return error.message
    except ValidationError as error:  # Mistral's types cannot hold it
        return str(error)
    return None


def translate(body):
    system = _chunks(body.get("system", ()))
    messages = [SystemMessage(content=system)] if system else []
    for message in body.get("messages", ()):
        messages += _messages(message["role"], _kept(message["content"]))
    tools = body.get("toolConfig", {}).get("tools", ())
    tools = [_tool(tool["toolSpec"]) for tool in tools if "toolSpec" in tool]
    return ChatCompletionRequest(model="mistral", messages=messages, tools=tools or None)


def _kept(blocks):
    return [block for block in blocks if not block.keys() & {"reasoningContent", "cachePoint"}]


def _messages(role, blocks):
    if role == "system":
        yield SystemMessage(content=_chunks(blocks))
    elif role == "assistant":
        calls = [_call(block["toolUse"]) for block in blocks if "toolUse" in block]
        rest = _chunks(block for block in blocks if "toolUse" not in block)
        yield AssistantMessage(content=rest or None, tool_calls=calls or None)
    elif not blocks:
        yield UserMessage(content=[])
    else:
        for are_results, run in groupby(blocks, lambda block: "toolResult" in block):
            if are_results:
                yield from (_result(block["toolResult"]) for block in run)
            else:
                yield UserMessage(content=_chunks(run))


def _chunks(blocks):
    return [_chunk(block) for block in _kept(blocks)]


def _chunk(block):
    if "text" in block:
        return TextChunk(text=block["text"])
    if "image" in block:
        # As a URL it is never decoded or fetched: the validators look only at where it stands.
        image = block["image"]
        data = image["source"].get("bytes", "")
        return ImageURLChunk(image_url=f"data:image/{image['format']};base64,{data}")
    # Mistral has no type for JSON, documents and the rest, so they count as text.
    return TextChunk(text=json.dumps(block.get("json", block)))


def _call(use):
    function = FunctionCall(name=use["name"], arguments=json.dumps(use["input"]))
    return ToolCall(id=use["toolUseId"], function=function)


def _result(result):
    return ToolMessage(tool_call_id=result["toolUseId"], content=_chunks(result["content"]))


def _tool(spec):
    schema, description = spec["inputSchema"]["json"], spec.get("description", "")
    return Tool(function=Function(name=spec["name"], description=description, parameters=schema))
