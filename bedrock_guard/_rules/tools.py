"""The tools that a request declares."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from .._request.blocks import TOOLS, Block, Turn
from .._request.limits import is_tool_name
from .._request.values import dig, plain_text, with_value, without
from .helpers.names import hashed, unused
from .rule import RUN, Changes, Draft, Facts, NotRepaired, Rule
from .settings import forced_choice

EMPTY_TOOL_LIST = "toolConfig.tools' failed to satisfy constraint"
CONVERSE_NAMES = "the model takes only the names that Converse does"

# Where each kind of block names a tool.
_NAMED_AT = {
    "toolUse": ("name",),
    "toolAddition": ("tool", "name"),
    "toolRemoval": ("tool", "name"),
    "toolReference": ("tool_name",),
}
_alias = lru_cache(maxsize=2048)(hashed)  # the same tools are declared on every call


def declared_names(draft: Draft) -> set[str]:
    names = (dig(tool.body, "name") for tool in draft.tools.blocks)
    return {name for name in names if isinstance(name, str)}


@Rule(
    "tool-spec",
    "always",
    assumes=(EMPTY_TOOL_LIST,),
    errors={
        "toolSpec.inputSchema.json.type must be one of the following: object": [RUN],
        "toolSpec.inputSchema is invalid": [RUN],
        "input_schema.type: Field required": [RUN],
        "The tool ... is already defined at toolConfig.tools": [RUN],
        "Tool names must be unique": [RUN],
        EMPTY_TOOL_LIST: [EMPTY_TOOL_LIST],
    },
)
def tool_spec(draft: Draft, facts: Facts) -> Changes:
    """`tools` is empty, or a spec is repeated or has an empty description or an incomplete schema.

    `toolConfig` is omitted, unless `toolChoice` forces a tool. An identical copy and an empty
    description are dropped. A schema gets `type: object` and loses `properties: null`. Two
    different specs with one name are left to fail.
    """
    for turn in draft.turns()[:1]:
        if turn.role == TOOLS:
            yield from _mend_specs(draft, turn)
            if turn.is_empty() and EMPTY_TOOL_LIST in facts and "toolConfig" in draft.fields:
                yield from _omit_tools(draft)


def _mend_specs(draft: Draft, tools: Turn) -> Changes:
    first_named: dict[str, Block] = {}
    for spec in tools.of("toolSpec"):
        for detail in _complete(spec, needs_description=not draft.format.is_anthropic):
            yield spec, detail
        if isinstance(name := spec.body["name"], str):
            first = first_named.setdefault(name, spec)
            if first.body != spec.body:
                yield NotRepaired(spec, "not repaired: two tools share a name")
            elif first is not spec:
                tools.replace(spec)
                yield spec, "dropped a second copy of a tool"


def _omit_tools(draft: Draft) -> Changes:
    if forced_choice(draft):
        yield NotRepaired(draft.tools, "not repaired: toolChoice needs a tool")
    else:
        draft.omit(("toolConfig",))
        draft.tools.blocks = []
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


@Rule(
    "tool-spec-name",
    "always",
    kinds=("toolSpec",),
    is_forbidden=True,
    errors={
        "toolSpec.name' failed to satisfy constraint": [RUN],
        "custom.name: String should match pattern": [RUN, CONVERSE_NAMES],
        "custom.name: String should have at most 64 characters": [CONVERSE_NAMES],
    },
)
def tool_spec_name(draft: Draft, facts: Facts) -> Changes:
    """A declared tool's name is outside `[a-zA-Z0-9_-]{1,64}`, as MCP names often are.

    A readable alias goes out wherever the request names that tool, and your own name comes back in
    responses and streams. `repair()` and the command line see no reply, so they report this rule
    and do not apply it.
    """
    is_valid = is_tool_name if facts else draft.format.limits.is_spec_name
    specs = [spec for _, spec in draft.find("toolSpec")]
    taken = declared_names(draft) if specs else set()
    aliases: dict[str, str] = {}
    for spec in specs:
        name = spec.body["name"]
        if not isinstance(name, str) or is_valid(name):
            continue
        if draft.is_offline:
            why = "left an invalid tool name: only a guarded client can alias it"
            yield NotRepaired(spec, why, is_listed=True)
            continue
        if (name := plain_text(name)) not in aliases:
            aliases[name] = unused(_alias, name, taken)
            taken.add(aliases[name])
            draft.real_names[aliases[name]] = name
        spec.update(name=aliases[name])
        yield spec, "sent a tool under a valid alias; replies carry its own name"
    if aliases:
        _use_in_settings(draft, aliases)
        if draft.format.is_anthropic:  # where a call may have a name that no tool may
            draft.open_holders("toolUse")
        for _, block in draft.find(*_NAMED_AT, any_role=True):
            if alias := _alias_for(dig(block.body, *_NAMED_AT[block.kind]), aliases):
                block.body = with_value(block.body, _NAMED_AT[block.kind], alias)


def _alias_for(name: Any, aliases: dict[str, str]) -> str | None:
    return aliases.get(plain_text(name)) if isinstance(name, str) else None


def _use_in_settings(draft: Draft, aliases: dict[str, str]) -> None:
    for place in (("toolConfig", "toolChoice", "tool"), draft.native("tool_choice")):
        if alias := _alias_for(draft.get((*place, "name")), aliases):
            draft.put((*place, "name"), alias)

    def in_edit(edit: Any) -> Any:
        for key in ("exclude_tools", "clear_tool_inputs"):
            if isinstance(names := dig(edit, key), list):
                edit = {**edit, key: [_alias_for(name, aliases) or name for name in names]}
        return edit

    place = draft.native("context_management", "edits")
    if isinstance(edits := draft.get(place), list):
        draft.put(place, list(map(in_edit, edits)))
