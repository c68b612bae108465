"""The names of tools, where they are declared and where the history uses them."""

from enum import Enum, auto
from functools import lru_cache
from typing import Any

from .._request.draft import Draft
from .._request.limits import NAME_LENGTH, is_tool_name
from .._request.scan import CALL_NAME, OTHER_ROLE, SPEC_NAME
from .._request.values import dig, plain_text, with_value
from .helpers.names import hashed, underscored, unused
from .rule import RUN, Changes, Facts, NotRepaired, rule

# Where each kind of block names a tool.
_NAMED_AT = {
    "toolUse": ("name",),
    "toolAddition": ("tool", "name"),
    "toolRemoval": ("tool", "name"),
    "toolReference": ("tool_name",),
}
_alias = lru_cache(maxsize=2048)(hashed)  # the same tools are declared on every call


class Wants(Enum):
    CONVERSE_NAMES = auto()  # in a format that usually takes more


def _declared_names(draft: Draft) -> set[str]:
    names = (dig(tool.body, "name") for tool in draft.tools.blocks)
    return {name for name in names if isinstance(name, str)}


@rule(
    "tool-spec-name",
    "always",
    flags=(SPEC_NAME,),
    is_forbidden=True,
    errors={
        "toolSpec.name' failed to satisfy constraint": [RUN],
        "custom.name: String should match pattern": [RUN, Wants.CONVERSE_NAMES],
        "custom.name: String should have at most 64 characters": [Wants.CONVERSE_NAMES],
    },
)
def tool_spec_name(draft: Draft, facts: Facts) -> Changes:
    """A declared tool's name is outside `[a-zA-Z0-9_-]{1,64}`, as MCP names often are.

    A readable alias goes out wherever the request names that tool, and your own name comes back in
    responses and streams. `repair()` and the command line see no reply, so they report this rule
    and do not apply it.
    """
    is_valid = is_tool_name if facts else draft.format.limits.is_spec_name
    taken = _declared_names(draft)
    aliases: dict[str, str] = {}
    for spec in draft.tools.of("toolSpec"):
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
        flagged = draft.flagged(CALL_NAME, OTHER_ROLE, *_NAMED_AT)
        for _, block in draft.find(*_NAMED_AT, turns=draft.messages() if facts else flagged):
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


@rule(
    "tool-name",
    "always",
    flags=(CALL_NAME,),
    is_forbidden=True,
    errors={
        "toolUse.name' failed to satisfy constraint": [RUN],
        "tool_use.name: String should have at most 200 characters": [RUN],
        "tool_use.name: String should have at least 1 character": [RUN],
        "tool_use.name: String should match pattern": [RUN, Wants.CONVERSE_NAMES],
    },
)
def tool_name(draft: Draft, facts: Facts) -> Changes:
    """A past call's name is outside `[a-zA-Z0-9_-]{1,64}`, as when a model made it up.

    Each bad character becomes `_`, and the name is cut to 64. If that gives the name of a declared
    tool, a hash is added, so that the history shows no call that did not happen.
    """
    is_valid = is_tool_name if facts else draft.format.limits.is_call_name
    declared = None
    for _, call in draft.find("toolUse", turns=None if facts else draft.flagged(CALL_NAME)):
        name = call.body["name"]
        if isinstance(name, str) and is_valid(name):
            continue
        declared = _declared_names(draft) if declared is None else declared
        if isinstance(name, str) and name in declared:
            continue  # this is a real tool, and tool-spec-name's business
        valid = underscored(name)[:NAME_LENGTH] or "unnamed"
        call.update(name=unused(hashed, valid, declared) if valid in declared else valid)
        yield call, "made the name of a past tool call valid"
