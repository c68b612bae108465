"""The tools that a request declares, and the choice among them."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from .._request.blocks import Block, Turn, dig, without
from .._request.draft import Draft
from .._request.limits import is_tool_name
from .._request.scan import CALL_NAME, OTHER_ROLE, SPEC_NAME, TOOLS
from .helpers.names import hashed, unused
from .rule import Changes, Facts, rule
from .sampling import while_thinking

_REFERENCES = ("toolAddition", "toolRemoval")
_alias = lru_cache(maxsize=2048)(hashed)  # the same tools are declared on every call


def declared_names(draft: Draft) -> set[str]:
    tools = (tool.body for tool in draft.turn(TOOLS).blocks)
    names = (tool.get("name") for tool in tools if isinstance(tool, dict))
    return {name for name in names if isinstance(name, str)}


def _forced_choice(draft: Draft) -> str | None:
    choice = dig(draft.fields, "toolConfig", "toolChoice")
    return next((kind for kind in ("any", "tool") if dig(choice, kind) is not None), None)


@rule(
    "tool-spec",
    order=20,
    timing="always",
    suspects=("toolSpec",),
    errors=[
        "toolSpec.inputSchema.json.type must be one of the following: object",
        "The tool ... is already defined at toolConfig.tools",
        "toolSpec.description' failed to satisfy constraint",
        "toolConfig.tools' failed to satisfy constraint",
        "toolSpec.inputSchema is invalid",
    ],
)
def tool_spec(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """`tools` is empty, or a spec is repeated or has an empty description or an incomplete schema.

    `toolConfig` is omitted, unless `toolChoice` forces a tool. An identical copy and an empty
    description are dropped. A schema gets `type: object` and loses `properties: null`. Two
    different specs with one name are left to fail.
    """
    tools = draft.turn(TOOLS)
    first_named: dict[str, Block] = {}
    copies = []
    for spec in tools.of("toolSpec"):
        for detail in _complete(spec):
            yield spec.path, detail
        if isinstance(name := spec.body["name"], str):
            first = first_named.setdefault(name, spec)
            if first.body != spec.body:
                draft.left_to_fail[spec.path] = "tool-spec", "not repaired: two tools share a name"
            elif first is not spec:
                copies.append(spec)
                yield spec.path, "dropped a second copy of a tool"
    if copies:
        draft.remove(tools, copies)
    if tools.is_empty() and _forced_choice(draft):
        draft.left_to_fail[tools.path] = "tool-spec", "not repaired: toolChoice needs a tool"
    elif tools.is_empty() and "toolConfig" in draft.fields:
        del draft.fields["toolConfig"]
        tools.blocks = []
        yield "toolConfig", "omitted a toolConfig that has no tools"


def _complete(spec: Block) -> Iterator[str]:
    if spec.body.get("description", True) in ("", None):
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


@rule(
    "tool-spec-name",
    order=30,
    timing="always",
    suspects=(SPEC_NAME,),
    errors=["toolSpec.name' failed to satisfy constraint"],
)
def tool_spec_name(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """A declared tool's name is outside `[a-zA-Z0-9_-]{1,64}`, as MCP names often are.

    A readable alias goes out in the spec, the history, `toolChoice` and tool references, and your
    own name comes back in responses and streams. `repair()` and the command line see no reply, so
    they report this rule and do not apply it.
    """
    del draft.marks[SPEC_NAME]  # or a second pass would report an unapplied alias again
    taken = declared_names(draft)
    aliases: dict[str, str] = {}
    for spec in draft.turn(TOOLS).of("toolSpec"):
        name = spec.body["name"]
        if not isinstance(name, str) or is_tool_name(name):
            continue
        if not draft.may_alias:
            yield spec.path, "left an invalid tool name: only a guarded client can alias it"
            continue
        if name not in aliases:
            aliases[name] = unused(_alias, name, taken)
            taken.add(aliases[name])
            draft.real_names[aliases[name]] = name
        spec.update(name=aliases[name])
        yield spec.path, "sent a tool under a valid alias; replies carry its own name"
    if aliases:
        _use_aliases(draft, aliases)


def _use_aliases(draft: Draft, aliases: dict[str, str]) -> None:
    def alias_in(named: Any) -> str | None:
        name = dig(named, "name")
        return aliases.get(name) if isinstance(name, str) else None

    config = draft.fields["toolConfig"]
    if alias := alias_in(chosen := dig(config, "toolChoice", "tool")):
        choice = {**config["toolChoice"], "tool": {**chosen, "name": alias}}
        draft.fields["toolConfig"] = {**config, "toolChoice": choice}
    for turn in draft.suspects((CALL_NAME, OTHER_ROLE, "toolUse", *_REFERENCES)):
        for block in turn.blocks:
            if block.kind == "toolUse" and (alias := alias_in(block.body)):
                block.update(name=alias)
            elif block.kind in _REFERENCES and (alias := alias_in(dig(block.body, "tool"))):
                block.update(tool={**block.body["tool"], "name": alias})


@rule(
    "forced-tool-choice",
    order=620,
    timing="off",
    assumes=("any", "tool"),
    errors={
        "This model doesn't support the toolConfig.toolChoice.any field": "any",
        "This model doesn't support the toolConfig.toolChoice.tool field": "tool",
        'tool_choice: type "tool" and "any" are not supported': lambda _: ("any", "tool"),
        "Thinking may not be enabled when tool_choice forces tool use": lambda rejected: [
            while_thinking("forced", rejected)
        ],
    },
)
def forced_tool_choice(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """The model cannot be forced to call a tool.

    `toolChoice` is dropped, so the model may answer without one.
    """
    choice = _forced_choice(draft)
    if choice and (choice in facts or while_thinking("forced", draft) in facts):
        draft.fields["toolConfig"] = without(draft.fields["toolConfig"], "toolChoice")
        yield "toolConfig.toolChoice", "let the model choose whether to call a tool"


@rule(
    "strict-tools",
    order=640,
    timing="off",
    errors=[
        "This model doesn't support the strict field",
        "custom.strict: Extra inputs are not permitted",
    ],
)
def strict_tools(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """The model takes no `strict` on a tool.

    It is dropped, so tool input may stray from its schema.
    """
    for spec in draft.turn(TOOLS).of("toolSpec"):
        if "strict" in spec.body:
            spec.omit("strict")
            yield spec.path, "dropped strict from a tool"
