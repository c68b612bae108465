import enum

from .notation import (
    CLAUDE,
    CP,
    LLAMA,
    THINKING,
    A,
    Case,
    S,
    U,
    healed,
    req,
    res,
    spec,
    unchanged,
    use,
)


def declaring(*tools, **options):
    return req(U("q"), tools=list(tools), **options)


def naming(name, *others):
    return req(
        U("q"),
        A(use("a", name)),
        U(res("a")),
        S({"toolRemoval": {"tool": {"name": name}}}),
        U("q"),
        tools=[spec(name), *map(spec, others)],
        choice={"tool": {"name": name}},
    )


def in_native_fields(name):
    edits = [{"type": "clear_tool_uses_20250919", "exclude_tools": [name, "other"]}]
    extra = {"tool_choice": {"type": "tool", "name": name}, "context_management": {"edits": edits}}
    return declaring(spec(name), extra=extra)


class Names(str, enum.Enum):
    DOTTED = "a.b"


PORT, ID = {"type": "string"}, {"type": "integer"}
LIST = {"type": "object", "properties": {"l": {"type": "array", "maxItems": 2}}}

A_UNION = {"type": "object", "properties": {"k": {"oneOf": [{"type": "string"}]}}}

CASES = [
    Case("no tools", "tool-spec", declaring(), req(U("q"))),
    Case("no tools but a cache point", "tool-spec", declaring(CP), req(U("q"))),
    Case("empty description", "tool-spec", declaring(spec(description="")), declaring(spec())),
    Case("schema with no type", "tool-spec", declaring(spec(schema={})), declaring(spec())),
    Case(
        "null properties",
        "tool-spec",
        declaring(spec(schema={"type": "object", "properties": None})),
        declaring(spec()),
    ),
    Case(
        "one tool twice",
        "tool-spec",
        declaring(spec(), spec("g"), spec()),
        declaring(spec(), spec("g")),
    ),
    unchanged("tool with no description", declaring(spec())),
    Case(
        "MCP names",
        "tool-spec-name",
        naming("a.b", "a:b", "a_b"),
        naming("a_b_823539cb", "a_b_fed16bf6", "a_b"),
    ),
    Case(
        "MCP name in a misplaced call",
        "tool-spec-name misplaced-block",
        req(U(use("a", "mcp.f")), tools=[spec("mcp.f")]),
        req(
            U('[tool call] {"toolUseId": "a", "name": "mcp_f_563788f0", "input": {}}'),
            tools=[spec("mcp_f_563788f0")],
        ),
    ),
    healed(
        "forced to call some tool",
        "forced-tool-choice",
        LLAMA,
        declaring(spec(), choice={"any": {}}),
        declaring(spec()),
    ),
    healed(
        "forced to call one tool",
        "forced-tool-choice",
        LLAMA,
        declaring(spec(), choice={"tool": {"name": "f"}}),
        declaring(spec()),
    ),
    healed(
        "forced while thinking",
        "forced-tool-choice",
        CLAUDE,
        declaring(spec(), choice={"any": {}}, extra=THINKING),
        declaring(spec(), extra=THINKING),
    ),
    healed(
        "strict tool", "strict-tools", "strict", declaring(spec(strict=True)), declaring(spec())
    ),
    Case(
        "MCP name in the model's own fields",
        "tool-spec-name",
        in_native_fields("a.b"),
        in_native_fields("a_b_823539cb"),
    ),
    Case("MCP name from an enum", "tool-spec-name", naming(Names.DOTTED), naming("a_b_823539cb")),
    healed(
        "strict tool with a keyword that is refused",
        "strict-tools",
        CLAUDE,
        declaring(spec("f", LIST, strict=True), spec("g", strict=True)),
        declaring(spec("f", LIST), spec("g", strict=True)),
    ),
    healed(
        "one of two, at the root of a schema",
        "schema-root-union",
        CLAUDE,
        declaring(
            spec(
                schema={
                    "type": "object",
                    "$defs": {
                        "id": {"properties": {"id": ID, "key": ID}, "required": ["key", "id"]}
                    },
                    "oneOf": [
                        {"properties": {"key": PORT}, "required": ["key"]},
                        {"$ref": "#/$defs/id"},
                    ],
                }
            )
        ),
        declaring(
            spec(
                schema={
                    "type": "object",
                    "$defs": {
                        "id": {"properties": {"id": ID, "key": ID}, "required": ["key", "id"]}
                    },
                    "properties": {"key": {"anyOf": [PORT, ID]}, "id": ID},
                    "required": ["key"],
                    "description": "The input must match exactly one of: "
                    '[{"properties": {"key": {"type": '
                    '"string"}}, "required": ["key"]}, {"$ref": "#/$defs/id"}]',
                }
            )
        ),
    ),
    healed(
        "all of two, at the root of a schema",
        "schema-root-union",
        CLAUDE,
        declaring(
            spec(
                schema={
                    "type": "object",
                    "allOf": [
                        {"properties": {"a": ID}, "required": ["a"]},
                        {"properties": {"b": PORT}, "required": ["b"]},
                    ],
                }
            )
        ),
        declaring(
            spec(
                schema={
                    "type": "object",
                    "properties": {"a": ID, "b": PORT},
                    "required": ["a", "b"],
                }
            )
        ),
    ),
    unchanged(
        "a union further down",
        declaring(spec(schema={"type": "object", "properties": {"a": {"anyOf": [PORT, ID]}}})),
        CLAUDE,
    ),
    healed(
        "strict of false",
        "strict-false",
        "strict",
        req(U("q"), tools=[spec(strict=False)]),
        req(U("q"), tools=[spec()]),
    ),
    healed(
        "strict with a union",
        "strict-tools",
        "strict-one-of",
        req(U("q"), tools=[spec("f", A_UNION, strict=True), spec("g", strict=True)]),
        req(U("q"), tools=[spec("f", A_UNION), spec("g", strict=True)]),
    ),
]
