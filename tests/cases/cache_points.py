from .notation import (
    CLAUDE,
    CP,
    CP_1H,
    GPT_OSS,
    KIMI_K3,
    LLAMA,
    NOVA,
    QWEN,
    A,
    Case,
    R,
    S,
    U,
    doc,
    healed,
    img,
    req,
    res,
    spec,
    unchanged,
    use,
)


def after_call(*content):
    return req(U("q"), A(use("a")), U(*content))


CP_5M = {"cachePoint": {"type": "default", "ttl": "5m"}}

CASES = [
    Case(
        "cache point first",
        "cache-point",
        req(U(CP, CP, "q"), system=[CP, "s"], tools=[CP, spec()]),
        req(U("q"), system=["s"], tools=[spec()]),
    ),
    Case(
        "cache point stranded by blank text",
        "blank-text cache-point",
        req(U("", CP, "q")),
        req(U("q")),
    ),
    Case(
        "cache point after reasoning",
        "cache-point",
        req(U("q"), A(R(), CP, "a"), U("q")),
        req(U("q"), A(R(), "a"), U("q")),
    ),
    Case(
        "cache point inside a result",
        "cache-point",
        after_call(res("a", "ok", CP)),
        after_call(res("a"), CP),
    ),
    Case(
        "cache point inside and after a result",
        "cache-point",
        after_call(res("a", "ok", CP), CP),
        after_call(res("a"), CP),
    ),
    unchanged(
        "cache points in every list", req(U("q", CP), system=["s", CP], tools=[spec(), CP]), CLAUDE
    ),
    healed(
        "no prompt caching",
        "unsupported-cache",
        LLAMA,
        req(U("q", CP), system=["s", CP], tools=[spec(), CP]),
        req(U("q"), system=["s"], tools=[spec()]),
    ),
    healed(
        "six cache points",
        "cache-limits",
        CLAUDE,
        req(U("1", CP, "2", CP, "3", CP, "4", CP), system=["s", CP], tools=[spec(), CP]),
        req(U("1", "2", "3", CP, "4", CP), system=["s", CP], tools=[spec(), CP]),
    ),
    healed(
        "cache point after a document",
        "cache-limits",
        CLAUDE,
        req(U("q", doc("a", "pdf"), CP, doc(), CP)),
        req(U("q", doc("a", "pdf"), CP, doc())),
    ),
    healed(
        "long ttl after a short one",
        "cache-limits",
        CLAUDE,
        req(U("q", CP_1H), system=["s", CP], tools=[spec(), CP_1H]),
        req(U("q", CP), system=["s", CP], tools=[spec(), CP_1H]),
    ),
    healed(
        "cache point in tools",
        "cache-limits",
        NOVA,
        req(U("q", CP), tools=[spec(), CP]),
        req(U("q", CP), tools=[spec()]),
    ),
    healed(
        "cache point after a result",
        "cache-limits",
        NOVA,
        after_call(res("a"), CP, "t", CP),
        after_call(res("a"), "t", CP),
    ),
    healed("long ttl refused", "cache-limits", NOVA, req(U("q", CP_1H)), req(U("q", CP))),
    unchanged("cache point first in a system message", req(U("q"), S(CP, "s"), U("q")), CLAUDE),
    healed(
        "no cache point in tools",
        "unsupported-cache",
        "cache-field-in-tools",
        req(U("q", CP), tools=[spec(), CP]),
        req(U("q", CP), tools=[spec()]),
    ),
    healed(
        "no cache point anywhere",
        "unsupported-cache",
        KIMI_K3,
        req(U("q", CP), tools=[spec(), CP]),
        req(U("q"), tools=[spec()]),
        resends=2,
    ),
    *(
        healed(f"no caching on {model}", "unsupported-cache", model, req(U("q", CP)), req(U("q")))
        for model in (QWEN, GPT_OSS)
    ),
    healed(
        "cache point after an image",
        "cache-limits",
        NOVA,
        req(U("q", CP, img(), CP)),
        req(U("q", CP, img())),
    ),
    healed(
        "no ttl anywhere",
        "cache-limits",
        "cache-ttl-field",
        req(U("q", CP_5M), S("s", CP_5M), system=["s", CP_1H], tools=[spec(), CP_1H]),
        req(U("q", CP), S("s", CP), system=["s", CP], tools=[spec(), CP]),
    ),
    healed(
        "cache point after a PDF",
        "cache-limits",
        "cache-after-any-document",
        req(U("q", CP, doc("a", "pdf"), CP)),
        req(U("q", CP, doc("a", "pdf"))),
    ),
]
