"""The input schemas of declared tools."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from .._request.draft import Draft
from .._request.values import Json, dig, without
from .errors import Rejection
from .helpers.quoting import quote
from .rule import Changes, Facts, rule

_UNIONS = ("allOf", "anyOf", "oneOf")
_WORDS = {"anyOf": "at least one", "oneOf": "exactly one"}
_DEEPEST_BRANCH = 8  # a schema can refer to itself


@rule(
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
        properties, required = _flattened(root, root, stated, _DEEPEST_BRANCH)
        schema = {**without(root, *_UNIONS, "required"), "type": "object", "properties": properties}
        if required:
            schema["required"] = required
        notes = [f"The input must match {how} of: {quote(each, spec)}" for how, each in stated]
        if notes:
            schema["description"] = " ".join(
                filter(None, [str(root.get("description", "")), *notes])
            )
        spec.update(inputSchema={**spec.body["inputSchema"], "json": schema})
        yield spec, "merged the branches at the root of a tool's schema"


def _flattened(
    schema: Any, root: Json, stated: list[tuple[str, Any]], depth: int
) -> tuple[Json, list[str]]:
    """The properties that a schema may have, and those that it must."""
    if not isinstance(schema, dict) or not depth:
        return {}, []
    if isinstance(target := schema.get("$ref"), str) and target.startswith("#/"):
        found = dig(root, *target[2:].split("/"))
        schema = {**found, **schema} if isinstance(found, dict) else schema
    own, required = schema.get("properties"), schema.get("required")
    properties = dict(own) if isinstance(own, dict) else {}
    required = list(required) if isinstance(required, list) else []
    for union in _UNIONS:
        if not (isinstance(listed := schema.get(union), list) and listed):
            continue
        if union in _WORDS:
            stated.append((_WORDS[union], listed))
        # What is stated for a union covers the unions inside it.
        branches = [
            _flattened(b, root, [] if union in _WORDS else stated, depth - 1) for b in listed
        ]
        forms: dict[str, list[Any]] = {}
        for branch, _ in branches:
            for name, form in branch.items():
                if form not in forms.setdefault(name, []):
                    forms[name].append(form)
        for name, each in forms.items():
            if union == "allOf" and name in properties and properties[name] not in each:
                each.insert(0, properties.pop(name))
            keyword = "allOf" if union == "allOf" else "anyOf"
            properties.setdefault(name, each[0] if len(each) == 1 else {keyword: each})
        holds = any if union == "allOf" else all
        names = [name for _, must in branches for name in must]
        required += [name for name in names if holds(name in must for _, must in branches)]
    return properties, [name for index, name in enumerate(required) if name not in required[:index]]


class Strict(Enum):
    ANY = auto()


@dataclass(frozen=True)
class Keyword:
    """A schema keyword that a strict tool may not have, or only with a value up to `most`."""

    name: str
    most: int | None = None


def _keywords(rejection: Rejection) -> Iterator[Keyword]:
    for name in re.findall(r"\w+", rejection.captured[-1]):
        yield Keyword(name)


@rule(
    "strict-tools",
    "off",
    assumes=(Strict.ANY,),
    errors={
        "This model doesn't support the strict field": [Strict.ANY],
        "custom.strict: Extra inputs are not permitted": [Strict.ANY],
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
            fact is Strict.ANY or (spec.body["strict"] and _uses(spec.body["inputSchema"], fact))
            for fact in facts
        ):
            spec.omit("strict")
            yield spec, "dropped strict from a tool"


def _uses(schema: Any, keyword: Keyword) -> bool:
    if isinstance(schema, list):
        return any(_uses(each, keyword) for each in schema)
    if not isinstance(schema, dict):
        return False
    if keyword.name in schema and "type" in schema:
        value = schema[keyword.name]
        if keyword.most is None or (isinstance(value, int) and value > keyword.most):
            return True
    return _uses(list(schema.values()), keyword)
