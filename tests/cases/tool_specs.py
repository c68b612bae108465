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
]
