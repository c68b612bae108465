"""What only some models reject, each under the name that `define_model(rejects=...)` takes."""

import json
import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

from .api_checks import not_an_object
from .attachments import ATTACHMENT_QUIRKS
from .shapes import FROM_MODEL, Json, Refusal, blocks, bodies, kind, messages, tools, turns
from .signatures import first_bad_signature

QUIRKS: dict[str, Callable[[Json], Refusal | None]] = dict(ATTACHMENT_QUIRKS)

TOKEN_LIMIT = 8192

_PREFILL = "This model does not support assistant message prefill. The conversation must end with a user message."
_NO_RESULT = "messages.2: `tool_use` ids were found without `tool_result` blocks immediately after: tooluse_1. Each `tool_use` block must have a corresponding `tool_result` block in the next message."


def _quirk(name: str, applies: Callable[[Json], Any], message: str, status: int = 400) -> None:
    code = "ValidationException" if status == 400 else "AccessDeniedException"
    refusal = Refusal(message, code, status, from_model=True)
    QUIRKS[name] = lambda request: refusal if applies(request) else None


def _unsupported(name: str, field: str, applies: Callable[[Json], Any]) -> None:
    short = field.split()[0]
    suffix = field.removeprefix(short)
    message = f"This model doesn't support the {short} field{suffix}. Remove {short} and try again."
    _quirk(name, applies, message)


def _shape(role: str, pattern: str) -> Callable[[Json], bool]:
    """Whether a turn of this role, written as `text toolUse ...`, matches the pattern."""
    return lambda request: any(
        re.search(pattern, " ".join(map(_label, turn))) for turn in turns(request, role)
    )


def _label(block: Json) -> str:
    if "document" in block:
        return "pdf" if block["document"].get("format") == "pdf" else "document"
    if "toolUse" in block and "type" in block["toolUse"]:
        return "server"
    return "space" if block.get("text", "").isspace() else kind(block)


def _all(wanted: str, request: Json) -> list[Any]:
    return [body for _, body in blocks(request, wanted)]


def _roles(request: Json) -> list[str]:
    return [message["role"] for message in messages(request)]


def _prefill_text(request: Json) -> str:
    if _roles(request)[-1:] != ["assistant"]:
        return ""
    last = list(turns(request, "assistant"))[-1]
    return str(last[-1].get("text", "")) if last else ""


def _result_parts(request: Json) -> list[Json]:
    return [part for result in _all("toolResult", request) for part in result["content"]]


def _has_blank_result(request: Json) -> bool:
    empty = any(not result["content"] for result in _all("toolResult", request))
    return empty or any(not text.strip() for text in bodies(_result_parts(request), "text"))


def _mixes(*names: str) -> Callable[[Json], bool]:
    """Whether a result holds a block of this kind, under any of its names, and one of another."""

    def is_mixed(result: Json) -> bool:
        kinds = {part.get("other", {}).get("type", kind(part)) for part in result["content"]}
        return len(kinds - {"cachePoint"}) > 1 and not kinds.isdisjoint(names)

    return lambda request: any(map(is_mixed, _all("toolResult", request)))


def _ids_outside(pattern: str) -> Callable[[Json], bool]:
    return lambda request: any(
        not re.fullmatch(pattern, call["toolUseId"]) for call in _all("toolUse", request)
    )


def _has_empty_key(value: Any) -> bool:
    if isinstance(value, dict):
        return not all(map(str.strip, value)) or _has_empty_key(list(value.values()))
    return isinstance(value, list) and any(map(_has_empty_key, value))


def _thoughts(request: Json) -> list[Json]:
    return bodies(_all("reasoningContent", request), "reasoningText")


def _points(request: Json) -> Iterator[tuple[str, Json]]:
    """Each cache point, in the order that a model reads them, with the block before it."""
    contents = (message["content"] for message in messages(request))
    for content in (tools(request), request.get("system", []), *contents):
        before = ""
        for block in content:
            if "cachePoint" in block:
                yield before, block["cachePoint"]
            else:
                before = _label(block)


def _point_after(*labels: str) -> Callable[[Json], bool]:
    return lambda request: any(before in labels for before, _ in _points(request))


def _ttls(request: Json) -> list[str]:
    return [point.get("ttl", "5m") for _, point in _points(request)]


def _without_strings(request: Json) -> str:
    return re.sub(r'"(?:[^"\\]|\\.)*"', '""', json.dumps(request))


def _config(request: Json) -> Json:
    return dict(request.get("inferenceConfig", {}))


def _extra(request: Json) -> Json:
    return dict(request.get("additionalModelRequestFields") or {})


def _has_field(key: str) -> Callable[[Json], bool]:
    return lambda request: key in _extra(request)


def _strict_schema_has(keyword: str) -> Callable[[Json], bool]:
    return lambda request: any(
        spec.get("strict") and f'"{keyword}"' in json.dumps(spec["inputSchema"])
        for spec in bodies(tools(request), "toolSpec")
    )


def _thinking(request: Json) -> bool:
    settings = (_extra(request).get(name) for name in ("thinking", "reasoning_config"))
    return any(isinstance(each, dict) and each.get("type") == "enabled" for each in settings)


def _open_turn_lacks_thinking(request: Json) -> bool:
    """Whether the first reply since the user last spoke, other than in results, has none."""
    first = None
    for message in messages(request):
        if message["role"] == "user" and not bodies(message["content"], "toolResult"):
            first = None
        elif message["role"] == "assistant" and message["content"]:
            first = first or kind(message["content"][0])
    return _thinking(request) and first not in (None, "reasoningContent")


def _bad_signature(
    is_bad: Callable[[Json], tuple[int, int] | None], why: str = ""
) -> Callable[[Json], Any]:
    def check(request: Json) -> Refusal | None:
        if not (at := is_bad(request)):
            return None
        text = "messages.{}.content.{}: Invalid `signature` in `thinking` block".format(*at)
        return Refusal(FROM_MODEL + text + why, from_model=True)

    return check


def _drops_blocks(request: Json) -> bool:
    binding = _extra(request).get("thinking", {}).get("block_binding", {})
    return bool(binding.get("prefix_mismatch_behavior") == "drop_block")


def _says_stale(request: Json) -> tuple[int, int] | None:
    for path, reasoning in blocks(request, "reasoningContent"):
        if "stale" in reasoning.get("reasoningText", {}).get("signature", ""):
            return int(path.split(".")[1]), int(path.split(".")[3])
    return None


def _misplaced_system_message(request: Json) -> Refusal | None:
    shown = [
        (n, m) for n, m in enumerate(messages(request)) if m["content"] or m["role"] != "system"
    ]
    for place, (n, message) in enumerate(shown):
        if message["role"] != "system":
            continue
        before, after = shown[place - 1][1], shown[place + 1 : place + 2]
        ending = (before["content"] or [{}])[-1]
        has_result = "toolResult" in ending or "_result" in ending.get("other", {}).get("type", "")
        if place == 0:
            text = "use the top-level 'system' parameter for the initial system prompt"
        elif before["role"] == "assistant" and not has_result:
            text = "role 'system' must follow a 'user' message or an 'assistant' message ending in a server tool result"
        elif after and after[0][1]["role"] == "user":
            text = "role 'system' must precede an 'assistant' message or end the array"
        else:
            continue
        return Refusal(f"{FROM_MODEL}messages.{n}: {text}", from_model=True)
    return None


def _choice(request: Json) -> str:
    return kind(request.get("toolConfig", {}).get("toolChoice", {}))


# Turns
_quirk(
    "leading-assistant",
    lambda request: _roles(request)[:1] == ["assistant"],
    "A conversation must start with a user message. Try again with a conversation that starts with a user message.",
)
_quirk(
    "same-role-twice",
    lambda request: any(one == other for one, other in pairwise(_roles(request))),
    "A conversation must alternate between user and assistant roles. Make sure the conversation alternates between user and assistant roles and try again.",
)
_quirk("prefill", lambda request: _roles(request)[-1:] == ["assistant"], FROM_MODEL + _PREFILL)
_quirk(
    "prefill-whitespace",
    lambda request: _prefill_text(request)[-1:].isspace(),
    FROM_MODEL + "messages: final assistant content cannot end with trailing whitespace",
)

_quirk(
    "last-turn-not-user",
    lambda request: _roles(request)[-1:] in (["assistant"], ["system"]),
    "The model that you are using requires the last turn in the conversation to be a user message. Add a user message to the conversation and try again.",
)
_quirk(
    "prefill-with-tools",
    lambda request: tools(request) and _roles(request)[-1:] == ["assistant"],
    "When using tools, pre-filling the `assistant` response is not supported.",
)
_quirk(
    "assistant-twice",
    lambda request: ("assistant", "assistant") in pairwise(_roles(request)),
    FROM_MODEL + _PREFILL,
)
_quirk(
    "system-message",
    lambda request: "system" in _roles(request),
    "This model doesn't support system messages. Try again without a system message or use a model that supports system messages.",
)
QUIRKS["system-position"] = _misplaced_system_message

_quirk(
    "assistant-image",
    _shape("assistant", "image"),
    "messages.1.content: 'image' blocks are not permitted within assistant turns.",
)

# Text
QUIRKS["takes-whitespace"] = lambda request: None  # lifts a check that most models make
_quirk(
    "whitespace",
    lambda request: any(text.isspace() for text in _all("text", request)),
    FROM_MODEL + "messages: text content blocks must contain non-whitespace text",
)
_quirk(
    "blank-result",
    _has_blank_result,
    FROM_MODEL + "messages: text content blocks must be non-empty",
)
_quirk(
    "lone-surrogate",
    lambda request: re.search("[\ud800-\udfff]", json.dumps(request, ensure_ascii=False)),
    FROM_MODEL + "The request body is not valid JSON: no low surrogate in string: line 1 column 9",
)

_quirk(
    "not-a-number",  # no wording is known, so this one is the stand-in's own
    lambda request: re.search(r"[:,[] ?-?(NaN|Infinity)[],}]", _without_strings(request)),
    "The request body is not valid JSON.",
)

# Tool blocks
_quirk(
    "null-json",
    lambda request: None in bodies(_result_parts(request), "json"),
    not_an_object("messages.2.content.0.toolResult.content.0.json"),
)
_quirk(
    "empty-key-in-result",
    lambda request: _has_empty_key(bodies(_result_parts(request), "json")),
    not_an_object("messages.2.content.0.toolResult.content.0.json"),
)
_quirk(
    "several-texts-in-result",
    lambda request: any(len(bodies(r["content"], "text")) > 1 for r in _all("toolResult", request)),
    FROM_MODEL
    + "The additional field content conflicts with the existing field text. Remove content and try again.",
)
_quirk(
    "media-in-error",
    lambda request: any(
        result.get("status") == "error" and {*map(kind, result["content"])} - {"text", "json"}
        for result in _all("toolResult", request)
    ),
    FROM_MODEL
    + "messages.2.content.0.tool_result: all content must be type `text` if `is_error` is true",
)
_quirk(
    "id-in-two-turns",
    lambda request: (
        len({call["toolUseId"] for call in _all("toolUse", request)})
        < len(_all("toolUse", request))
    ),
    FROM_MODEL + "messages.3.content.0: `tool_use` ids must be unique",
)
_quirk(
    "unfinished-server-call",
    lambda request: (
        {call["toolUseId"] for call in _all("toolUse", request)}
        - {r["toolUseId"] for r in _all("toolResult", request)}
    ),
    "Expected toolResult blocks at messages.2.content for the following Ids: tooluse_1",
)
_quirk("text-after-call", _shape("assistant", "toolUse.* text"), FROM_MODEL + _NO_RESULT)
_quirk("text-after-call-as-prefill", _shape("assistant", "toolUse.* text"), FROM_MODEL + _PREFILL)
_quirk(
    "result-not-first",
    _shape("user", r"\b(?!toolResult)\w+ toolResult"),
    FROM_MODEL
    + "messages.2: Did not find 1 `tool_result` block(s) at the beginning of this message. Messages following `tool_use` blocks must begin with a matching number of `tool_result` blocks.",
)
_quirk("document-beside-result", _shape("user", "toolResult.* document"), FROM_MODEL + _NO_RESULT)
_quirk(
    "content-beside-result",
    _shape("user", r"^(?=.*toolResult).*\b(?!toolResult)\w"),
    "messages.2.content: Conversation blocks and tool result blocks cannot be provided in the same turn.",
)
_quirk(
    "text-beside-call",
    _shape("assistant", r"^(?=.*toolUse).*\btext"),
    "messages.1.content: Conversation blocks and tool use blocks cannot be provided in the same turn.",
)
_unsupported(
    "result-status",
    "status",
    lambda request: any("status" in result for result in _all("toolResult", request)),
)
_unsupported(
    "result-image",
    "image for user messages",
    lambda request: bodies(_result_parts(request), "image"),
)
_quirk(
    "punctuated-id",
    _ids_outside("[a-zA-Z0-9_-]+"),
    FROM_MODEL + "messages.1.content.0.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'",
)
_quirk(
    "id-not-nine-characters",
    _ids_outside("[a-zA-Z0-9]{9}"),
    FROM_MODEL + "Tool call id was tooluse_1 but must be a-z, A-Z, 0-9, with a length of 9.",
)
_quirk(
    "empty-key",
    lambda request: any(_has_empty_key(call["input"]) for call in _all("toolUse", request)),
    not_an_object("messages.1.content.0.toolUse.input"),
)

_quirk(
    "mixed-search-result",
    _mixes("searchResult", "search_result"),
    FROM_MODEL
    + "messages.2.content.0.tool_result: if any blocks in a tool result are of type `search_result`, all blocks must be of that type",
)
_quirk(
    "mixed-tool-reference",
    _mixes("tool_reference"),
    FROM_MODEL + "Tool definitions/code execution functions cannot be mixed with other content",
)
_quirk(
    "tool-reference",
    lambda request: '"type": "tool_reference"' in json.dumps(_result_parts(request)),
    "messages.2.content.0.tool_result.content.0: Input tag 'tool_reference' found using 'type' does not match any of the expected tags: 'document', 'image', 'search_result', 'text'",
)

# Reasoning
_quirk(
    "reasoning",
    lambda request: _all("reasoningContent", request),
    "User messages cannot contain reasoning content. Please remove the reasoning content and try again.",
)
_unsupported(
    "reasoning-signature",
    "reasoningContent.reasoningText.signature",
    lambda request: any("signature" in thought for thought in _thoughts(request)),
)
_unsupported(
    "reasoning-text", "reasoningContent.reasoningText.text for assistant messages", _thoughts
)
_quirk(
    "unsigned-reasoning",
    lambda request: any(not thought.get("signature") for thought in _thoughts(request)),
    FROM_MODEL + "messages.1.content.0.thinking.signature: Field required",
)
# A signature that the stand-in did not make cannot be verified, so a bad one says so itself.
QUIRKS["stale-signature"] = _bad_signature(_says_stale)
QUIRKS["bound-signature"] = _bad_signature(
    lambda request: None if _drops_blocks(request) else first_bad_signature(request),
    '. The block is bound to a different conversation. Remove the block, or set `thinking.block_binding.prefix_mismatch_behavior` to "drop_block".',
)
_quirk(
    "reasoning-only-turn",
    _shape("assistant", "^(reasoningContent ?|space ?)+$"),
    FROM_MODEL + _PREFILL,
)
_quirk(
    "reasoning-last",
    _shape("assistant", "reasoningContent$"),
    FROM_MODEL + "messages.1: The final block in an assistant message cannot be `thinking`.",
)

_quirk(
    "reasoning-not-first",
    _shape("assistant", "^(?!reasoningContent).*reasoningContent"),
    FROM_MODEL
    + "messages.1.content.0: If an assistant message contains any thinking blocks, the first block must be `thinking` or `redacted_thinking`. Found `text`.",
)
_quirk(
    "thinking-missing",
    _open_turn_lacks_thinking,
    FROM_MODEL
    + "messages.1.content.0.type: Expected `thinking` or `redacted_thinking`, but found `text`. When `thinking` is enabled, a final `assistant` message must start with a thinking block",
)

# Cache points
_unsupported("cache-field", "cachePoint", _ttls)
_unsupported("cache-field-in-tools", "cachePoint", _point_after("toolSpec", "systemTool"))
_quirk(
    "cache-after-media",
    _point_after("image", "document", "pdf", "video"),
    FROM_MODEL
    + "Malformed input request: #/messages/0/content/1: extraneous key [cachePoint] is not permitted, please reformat your input and try again.",
)
_quirk(
    "cache",
    _ttls,
    "You invoked an unsupported model or your request did not allow prompt caching. See the documentation for more information.",
    status=403,
)
_quirk(
    "five-cache-points",
    lambda request: len(_ttls(request)) > 4,
    FROM_MODEL + "A maximum of 4 blocks with cache_control may be provided. Found 5.",
)
_quirk(
    "cache-after-document",
    _point_after("document"),
    FROM_MODEL + "messages.0.content.2.type: Field required",
)
_quirk(
    "cache-after-any-document",
    _point_after("document", "pdf"),
    FROM_MODEL + "messages.0.content.2.type: Field required",
)
_quirk(
    "cache-ttl-field",
    lambda request: any("ttl" in point for _, point in _points(request)),
    FROM_MODEL
    + "messages.0.content.0.text.cache_control.ephemeral.ttl: Extra inputs are not permitted",
)
_quirk(
    "cache-ttl-order",
    lambda request: ("5m", "1h") in pairwise(_ttls(request)),
    FROM_MODEL
    + "messages.0.content.0.cache_control.ttl: a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block.",
)
_quirk(
    "cache-in-tools",
    _point_after("toolSpec", "systemTool"),
    FROM_MODEL
    + "Malformed input request: #/toolConfig/tools/1: extraneous key [cachePoint] is not permitted, please reformat your input and try again.",
)
_quirk(
    "cache-after-tool-block",
    _point_after("toolUse", "toolResult"),
    FROM_MODEL
    + "Malformed input request: #/messages/2/content/0: extraneous key [cachePoint] is not permitted, please reformat your input and try again.",
)
_quirk(
    "cache-ttl",
    lambda request: "1h" in _ttls(request),
    "Extended TTL prompt caching is only supported for Anthropic models.",
)

# Settings
_quirk(
    "temperature-with-top-p",
    lambda request: {"temperature", "topP"} <= _config(request).keys(),
    FROM_MODEL
    + "`temperature` and `top_p` cannot both be specified for this model. Please use only one.",
)
_quirk(
    "temperature-deprecated",
    lambda request: _config(request).get("temperature", 1) != 1,
    FROM_MODEL + "`temperature` is deprecated for this model.",
)
_quirk(
    "temperature-with-thinking",
    lambda request: _thinking(request) and _config(request).get("temperature", 1) != 1,
    FROM_MODEL + "`temperature` may only be set to 1 when thinking is enabled.",
)
_unsupported("temperature", "temperature", lambda request: "temperature" in _config(request))
_unsupported("top-p", "topP", lambda request: "topP" in _config(request))
_quirk(
    "top-k",
    lambda request: "top_k" in _extra(request),
    FROM_MODEL + "Unknown parameter: 'top_k'.",
)
_quirk(
    "thinking-enabled",
    _thinking,
    FROM_MODEL
    + '"thinking.type.enabled" is not supported for this model. Use "thinking.type.adaptive" and "output_config.effort" to control thinking behavior.',
)
_quirk(
    "budget-above-limit",
    lambda request: (
        _extra(request).get("thinking", {}).get("budget_tokens", 0)
        >= _config(request).get("maxTokens", 10**9)
    ),
    FROM_MODEL + "`max_tokens` must be greater than `thinking.budget_tokens`.",
)
_quirk(
    "schema-root-union",
    lambda request: any(
        {"oneOf", "allOf", "anyOf"} & spec["inputSchema"]["json"].keys()
        for spec in bodies(tools(request), "toolSpec")
    ),
    FROM_MODEL
    + "tools.0.custom.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level",
)
_quirk(
    "strict-max-items",
    _strict_schema_has("maxItems"),
    FROM_MODEL + "tools.0.custom: For 'array' type, property 'maxItems' is not supported",
)
_quirk(
    "strict-one-of",
    _strict_schema_has("oneOf"),
    FROM_MODEL + "tools.0.custom: Schema type 'oneOf' is not supported",
)
_quirk(
    "max-tokens",
    lambda request: _config(request).get("maxTokens", 0) > TOKEN_LIMIT,
    f"The maximum tokens you requested exceeds the model limit of {TOKEN_LIMIT}. Try again with a maximum tokens value that is lower than {TOKEN_LIMIT}.",
)
_unsupported("stop-sequences", "stopSequences", lambda request: "stopSequences" in _config(request))
_unsupported("any-tool", "toolConfig.toolChoice.any", lambda request: _choice(request) == "any")
_unsupported("one-tool", "toolConfig.toolChoice.tool", lambda request: _choice(request) == "tool")
_quirk(
    "forced-tool-with-thinking",
    lambda request: _thinking(request) and _choice(request) in ("any", "tool"),
    FROM_MODEL + "Thinking may not be enabled when tool_choice forces tool use.",
)
_unsupported(
    "strict",
    "strict",
    lambda request: any("strict" in spec for spec in bodies(tools(request), "toolSpec")),
)
for _name, _key, _text in (
    (
        "context-management",
        "context_management",
        "context_management: Extra inputs are not permitted",
    ),
    ("beta", "anthropic_beta", "invalid beta flag"),
    (
        "beta-field",
        "anthropic_beta",
        "Failed to deserialize the JSON body into the target type: unknown variant `anthropic_beta`",
    ),
    (
        "output-config",
        "output_config",
        "Malformed input request: #: extraneous key [output_config] is not permitted",
    ),
    ("thinking-field", "thinking", "Unknown parameter: 'thinking'."),
):
    _quirk(_name, _has_field(_key), FROM_MODEL + _text)
_quirk(
    "thinking-adaptive",
    lambda request: _extra(request).get("thinking", {}).get("type") == "adaptive",
    FROM_MODEL + "adaptive thinking is not supported on this model",
)
