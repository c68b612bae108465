from .notation import (
    CLAUDE,
    CP,
    DEEPSEEK,
    GPT_5_6,
    GPT_OSS,
    NOVA,
    NOVA_PRO,
    REDACTED,
    SONNET_5,
    A,
    R,
    U,
    healed,
    req,
    unchanged,
)


def replaying(*content):
    return req(U("q"), A(*content), U("next"))


CASES = [
    unchanged("signed reasoning with no text", replaying(R(text=""), "a"), SONNET_5),
    unchanged("unsigned reasoning", replaying(R(None), "a"), NOVA),
    healed(
        "no reasoning at all",
        "unsupported-reasoning",
        DEEPSEEK,
        replaying(R(), REDACTED, "a"),
        replaying("a"),
    ),
    healed(
        "no reasoning, and nothing else in the turn",
        "cache-point unsupported-reasoning blank-text empty-message",
        NOVA_PRO,
        replaying(R(), " ", R(), CP),
        req(U("q", "next")),
    ),
    healed(
        "no signature",
        "unsupported-reasoning",
        GPT_OSS,
        replaying(R(), "a"),
        replaying(R(None), "a"),
    ),
    healed(
        "no reasoning text",
        "unsupported-reasoning",
        GPT_5_6,
        replaying(R(), REDACTED, "a"),
        replaying(REDACTED, "a"),
    ),
    healed(
        "another model's reasoning",
        "unsigned-reasoning",
        CLAUDE,
        replaying(R(None), R(), "a"),
        replaying(R(), "a"),
    ),
    healed(
        "stale signature",
        "stale-reasoning",
        CLAUDE,
        replaying(R("stale"), REDACTED, "a"),
        replaying("a"),
    ),
    healed(
        "only reasoning in a turn",
        "reasoning-only-turn empty-message",
        SONNET_5,
        replaying(REDACTED),
        req(U("q", "next")),
    ),
    healed(
        "reasoning ends a turn",
        "reasoning-only-turn",
        "reasoning-last",
        replaying(R("one"), "a", R("two")),
        replaying(R("one"), "a"),
    ),
]
