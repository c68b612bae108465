from .notation import (
    CLAUDE,
    CLAUDE_3,
    GPT_5_6,
    MISTRAL_LARGE,
    OPUS_4_8,
    THINKING,
    U,
    healed,
    req,
    unchanged,
)


def asking(**options):
    return req(U("q"), **options)


CASES = [
    unchanged("temperature with topP", asking(temperature=0.5, topP=0.9), CLAUDE_3),
    healed("not both", "sampling", CLAUDE, asking(temperature=0, topP=0.9), asking(temperature=0)),
    healed("not both, at 1", "sampling", CLAUDE, asking(temperature=1, topP=0.1), asking(topP=0.1)),
    healed("both at 1", "sampling", CLAUDE, asking(temperature=1, topP=1), asking(temperature=1)),
    healed(
        "temperature deprecated",
        "sampling",
        OPUS_4_8,
        asking(temperature=0.5, maxTokens=9),
        asking(maxTokens=9),
    ),
    healed(
        "temperature while thinking",
        "sampling",
        CLAUDE,
        asking(temperature=0.5, maxTokens=2000, extra=THINKING),
        asking(maxTokens=2000, extra=THINKING),
    ),
    healed(
        "no sampling at all",
        "sampling",
        GPT_5_6,
        asking(temperature=0.5, topP=0.9, maxTokens=9, extra={"top_k": 5, "seed": 1}),
        asking(maxTokens=9, extra={"seed": 1}),
        resends=3,
    ),
    healed(
        "too many tokens",
        "max-tokens",
        "max-tokens",
        asking(maxTokens=10**6),
        asking(maxTokens=8192),
    ),
    healed(
        "stop sequences",
        "stop-sequences",
        MISTRAL_LARGE,
        asking(stopSequences=["END"], maxTokens=9),
        asking(maxTokens=9),
    ),
    unchanged("the default temperature", asking(temperature=1), OPUS_4_8),
    healed(
        "too many tokens, with a thinking budget",
        "max-tokens",
        "max-tokens budget-above-limit",
        asking(maxTokens=64000, extra={"thinking": {"type": "enabled", "budget_tokens": 32000}}),
        asking(maxTokens=8192, extra={"thinking": {"type": "enabled", "budget_tokens": 4096}}),
    ),
    *(
        healed(
            f"unknown setting: {quirk}",
            "unknown-setting",
            quirk,
            asking(extra={**field, "seed": 1}),
            asking(extra={"seed": 1}),
        )
        for quirk, field in {
            "context-management": {"context_management": {"edits": []}},
            "beta": {"anthropic_beta": ["new"]},
            "beta-field": {"anthropic_beta": ["new"]},
            "thinking-field": THINKING,
            "thinking-adaptive": {"thinking": {"type": "adaptive"}},
        }.items()
    ),
    healed(
        "a setting that is an extraneous key",
        "unknown-setting",
        "output-config",
        req(U("q"), extra={"output_config": {"effort": "low"}, "k": 1}),
        req(U("q"), extra={"k": 1}),
    ),
]
