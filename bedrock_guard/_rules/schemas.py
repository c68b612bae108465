"""The input schemas of declared tools."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from .._request.values import Json, dig, rewrite, without
from .helpers.texts import MUST_MATCH, quote
from .rule import Changes, Draft, Facts, Rejection, Rule

ANY_STRICT = "strict, on any tool"

_NO_STRICT = (
    "This model doesn't support the strict field",
    "custom.strict: Extra inputs are not permitted",
)
_UNIONS = ("allOf", "anyOf", "oneOf")
_WORDS = {"anyOf": "at least one", "oneOf": "exactly one"}

Flat = tuple[Json, list[str]]  # properties, and the names of those that are required


@Rule(
    "schema-root-union",
    "on-rejection",
    errors=["input_schema does not support oneOf, allOf, or anyOf at the top level"],
)
def schema_root_union(draft: Draft, facts: Facts) -> Changes:
    """A tool's schema has `oneOf`, `anyOf` or `allOf` at its root.

    The branches' properties are merged, only what must hold is required, and the alternatives are
    stated in the schema's description. Unions further down stay.
    """
    for spec in draft.tools.of("toolSpec"):
        root = dig(spec.body, "inputSchema", "json")
        if not isinstance(root, dict) or root.keys().isdisjoint(_UNIONS):
            continue
        stated: list[tuple[str, Any]] = []
        properties, required = _Flattener(root).flattened(root, stated)
        schema = {**without(root, *_UNIONS, "required"), "type": "object", "properties": properties}
        if required:
            schema["required"] = required
        notes = [MUST_MATCH.format(how, quote(each, spec)) for how, each in stated]
        if notes:
            schema["description"] = " ".join(
                filter(None, [str(root.get("description", "")), *notes])
            )
        spec.update(
            inputSchema={**spec.body["inputSchema"], "json": _with_references_kept(schema, root)}
        )
        yield spec, "merged the branches at the root of a tool's schema"


class _Flattener:
    """Finds the properties that a schema may have, and those that it must."""

    def __init__(self, root: Json) -> None:
        self._root = root
        # Each reference is followed once. Its result is None until that is done.
        self._followed: dict[str, Flat | None] = {}

    def flattened(self, schema: Any, stated: list[tuple[str, Any]]) -> Flat:
        if not isinstance(schema, dict):
            return {}, []
        target = schema.get("$ref")
        if not (isinstance(target, str) and target.startswith("#/")):
            return self._merged(schema, stated)
        if target not in self._followed:
            self._followed[target] = None
            found = _pointed_at(self._root, target)
            self._followed[target] = self.flattened(found, stated)
        properties, required = self._followed[target] or ({}, [])
        own_properties, own_required = self._merged(schema, stated)
        return {**properties, **own_properties}, [*required, *own_required]

    def _is_under_way(self, branch: Any) -> bool:
        target = dig(branch, "$ref")
        return isinstance(target, str) and self._followed.get(target, True) is None

    def _merged(self, schema: Json, stated: list[tuple[str, Any]]) -> Flat:
        own, required = schema.get("properties"), schema.get("required")
        properties = dict(own) if isinstance(own, dict) else {}
        required = list(map(str, required)) if isinstance(required, list) else []
        for union in _UNIONS:
            if not isinstance(listed := schema.get(union), list) or not listed:
                continue
            if union == "allOf":
                branches = [self.flattened(branch, stated) for branch in listed]
                required += [name for _, must in branches for name in must]
            elif any(map(self._is_under_way, listed)):
                continue  # a base type that lists its subtypes, reached from one of them
            else:
                stated.append((_WORDS[union], listed))  # which covers the unions inside it
                branches = [self.flattened(branch, []) for branch in listed]
                required += [n for n in branches[0][1] if all(n in must for _, must in branches)]
            _add_properties(properties, [branch for branch, _ in branches], union)
        return properties, list(dict.fromkeys(required))


def _pointed_at(value: Any, pointer: str) -> Any:
    for step in unquote(pointer).split("/")[1:]:
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        value = dig(value, step.replace("~1", "/").replace("~0", "~"))
    return value


def _with_references_kept(schema: Json, root: Json) -> Any:
    """A reference may point into a union that has gone from the root. That moves to `$defs`."""

    def moved(text: str) -> str:
        is_into_union = text.startswith(tuple(f"#/{union}/" for union in _UNIONS))
        return f"#/$defs/_root{text[1:]}" if is_into_union else text

    definitions = schema.get("$defs", {})
    if rewrite(schema, str, moved) is schema or not isinstance(definitions, dict):
        return schema
    unions = {union: root[union] for union in _UNIONS if union in root}
    return rewrite({**schema, "$defs": {**definitions, "_root": unions}}, str, moved)


def _add_properties(properties: Json, branches: list[Json], union: str) -> None:
    forms: dict[str, dict[str, Any]] = {}  # each property's different schemas
    for branch in [properties, *branches] if union == "allOf" else branches:
        for name, form in branch.items():
            forms.setdefault(name, {})[repr(form)] = form
    for name, found in forms.items():
        each = list(found.values())
        if union == "allOf":
            properties[name] = each[0] if len(each) == 1 else {"allOf": each}
        else:
            properties.setdefault(name, each[0] if len(each) == 1 else {"anyOf": each})


@dataclass(frozen=True)
class Keyword:
    """A schema keyword that a strict tool may not have, or only with a value up to `most`."""

    name: str
    most: int | None = None


def _keywords(rejection: Rejection) -> Iterator[Keyword]:
    for name in re.findall(r"\w+", rejection.captured[-1]):
        yield Keyword(name)


@Rule("strict-false", "on-rejection", errors=list(_NO_STRICT))
def strict_false(draft: Draft, facts: Facts) -> Changes:
    """A tool has `strict: false`, and the model takes no `strict` at all.

    It is dropped, as false is what its absence means.
    """
    for spec in draft.tools.of("toolSpec"):
        if spec.body.get("strict") is False:
            spec.omit("strict")
            yield spec, "dropped a strict of false from a tool"


@Rule(
    "strict-tools",
    "off",
    assumes=(ANY_STRICT,),
    errors={
        **{wording: [ANY_STRICT] for wording in _NO_STRICT},
        "Schema type '<word>' is not supported": _keywords,
        "custom: For '<word>' type, property '<word>' is not supported": _keywords,
        "custom: For 'array' type, 'minItems' values other than 0 or 1": [Keyword("minItems", 1)],
    },
)
def strict_tools(draft: Draft, facts: Facts) -> Changes:
    """The model takes no `strict` on a tool, or not with some keyword in the tool's schema.

    It is dropped from the tools concerned, so their input may stray from the schema.
    """
    for spec in draft.tools.of("toolSpec"):
        if "strict" in spec.body and any(
            fact == ANY_STRICT or (spec.body["strict"] and _uses(spec.body["inputSchema"], fact))
            for fact in facts
        ):
            spec.omit("strict")
            yield spec, "dropped strict from a tool"


def _uses(schema: Any, keyword: Keyword) -> bool:
    if isinstance(schema, list):
        return any(_uses(each, keyword) for each in schema)
    if not isinstance(schema, dict):
        return False
    value = schema.get(keyword.name)
    # A property may have a keyword's name. A union needs no type, and no property is a list.
    is_used = keyword.name in schema and ("type" in schema or isinstance(value, list))
    if is_used and (keyword.most is None or (isinstance(value, int) and value > keyword.most)):
        return True
    return _uses(list(schema.values()), keyword)
