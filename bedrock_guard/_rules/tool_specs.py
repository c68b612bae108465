"""The tools that a request declares, and the choice among them."""

from collections.abc import Iterator
from dataclasses import dataclass

from .._request.blocks import Block
from .._request.draft import Draft
from .._request.limits import Shape
from .._request.values import Keys, dig, without
from .errors import Rejection
from .rule import RUN, Answer, Changes, Facts, NotRepaired, rule
from .thinking import type_of_thinking


@dataclass(frozen=True)
class Forced:
    choice: str  # "any" or "tool"
    thinking: str | None = None  # only with this type of thinking


def _forced_choice(draft: Draft) -> tuple[Keys, str] | None:
    converse, native = ("toolConfig", "toolChoice"), draft.native("tool_choice")
    for choice in ("any", "tool"):
        if draft.get((*converse, choice)) is not None:
            return converse, choice
        if draft.get((*native, "type")) == choice:
            return native, choice
    return None


@rule(
    "tool-spec",
    "always",
    flags=("toolSpec",),
    assumes=(Shape.EMPTY_TOOL_LIST, Shape.EMPTY_DESCRIPTION),
    errors={
        "toolSpec.inputSchema.json.type must be one of the following: object": [RUN],
        "toolSpec.inputSchema is invalid": [RUN],
        "input_schema.type: Field required": [RUN],
        "The tool ... is already defined at toolConfig.tools": [RUN],
        "Tool names must be unique": [RUN],
        "toolConfig.tools' failed to satisfy constraint": [Shape.EMPTY_TOOL_LIST],
    },
)
def tool_spec(draft: Draft, facts: Facts) -> Changes:
    """`tools` is empty, or a spec is repeated or has an empty description or an incomplete schema.

    `toolConfig` is omitted, unless `toolChoice` forces a tool. An identical copy and an empty
    description are dropped. A schema gets `type: object` and loses `properties: null`. Two
    different specs with one name are left to fail.
    """
    tools = draft.tools
    first_named: dict[str, Block] = {}
    for spec in tools.of("toolSpec"):
        for detail in _complete(spec, Shape.EMPTY_DESCRIPTION in facts):
            yield spec, detail
        if isinstance(name := spec.body["name"], str):
            first = first_named.setdefault(name, spec)
            if first.body != spec.body:
                yield NotRepaired(spec, "not repaired: two tools share a name")
            elif first is not spec:
                draft.replace(tools, spec)
                yield spec, "dropped a second copy of a tool"
    if not (tools.is_empty() and Shape.EMPTY_TOOL_LIST in facts and "toolConfig" in draft.fields):
        return
    if _forced_choice(draft):
        yield NotRepaired(tools, "not repaired: toolChoice needs a tool")
    else:
        draft.omit(("toolConfig",))
        tools.blocks = []
        yield "toolConfig", "omitted a toolConfig that has no tools"


def _complete(spec: Block, needs_description: bool) -> Iterator[str]:
    if needs_description and spec.body.get("description", True) in ("", None):
        spec.omit("description")
        yield "omitted a tool's empty description"
    schema = original = dig(spec.body, "inputSchema", "json")
    if not isinstance(schema, dict):
        return
    if schema.get("type") is None:
        schema = {**schema, "type": "object"}
        yield "gave a tool's schema the type object"
    if schema.get("properties", True) is None:
        schema = without(schema, "properties")
        yield "dropped null properties from a tool's schema"
    if schema is not original:
        spec.update(inputSchema={**spec.body["inputSchema"], "json": schema})


def _while_thinking(rejection: Rejection) -> Iterator[Answer]:
    thinking = type_of_thinking(rejection.sent)
    yield Answer((Forced("any", thinking), Forced("tool", thinking)))


@rule(
    "forced-tool-choice",
    "off",
    assumes=(Forced("any"), Forced("tool")),
    errors={
        "This model doesn't support the toolConfig.toolChoice.any field": [Forced("any")],
        "This model doesn't support the toolConfig.toolChoice.tool field": [Forced("tool")],
        'tool_choice: type "tool" and "any" are not supported': [
            Answer((Forced("any"), Forced("tool")))
        ],
        "Thinking may not be enabled when tool_choice forces tool use": _while_thinking,
    },
)
def forced_tool_choice(draft: Draft, facts: Facts) -> Changes:
    """The model cannot be forced to call a tool.

    `toolChoice` is dropped, so the model may answer without one.
    """
    place, choice = _forced_choice(draft) or ((), "")
    if Forced(choice) in facts or Forced(choice, type_of_thinking(draft)) in facts:
        if options := without(draft.get(place), "any", "tool", "type", "name"):
            draft.put(place, {**options, "type": "auto"})
        else:
            draft.omit(place)
        yield ".".join(place), "let the model choose whether to call a tool"
