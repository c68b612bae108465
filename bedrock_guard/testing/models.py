"""Which models have which quirks. A sketch from public reports, not a reference."""

import re

# Every row whose pattern is found in a model id applies to it.
FAMILIES = {
    "claude": (
        "result-not-first document-beside-result punctuated-id unsigned-reasoning stale-signature "
        "five-cache-points cache-after-document cache-ttl-order temperature-with-thinking "
        "forced-tool-with-thinking budget-above-limit schema-root-union strict-max-items "
        "media-in-error video audio s3 broken-image broken-document large-image wide-image "
        "large-document six-documents long-pdf long-prompt"
    ),
    "claude-3|claude-v2": "twenty-one-attachments",
    r"claude(?!-3|-v2)": "wide-image-among-many hundred-and-one-media",
    r"claude-(3-7|[a-z]+-4-([15]\b|\d{8}))": "thinking-missing",
    r"claude-(opus-4-[7-9]|opus-5)\b": "thinking-enabled",
    "claude-opus-4-8": "assistant-twice",
    r"claude-[a-z]+-5\b": "bound-signature",
    r"claude-([a-z]+-4-[1-9]|[a-z]+-5)\b": "temperature-with-top-p",
    r"claude-([a-z]+-4-[6-9]|[a-z]+-5)\b": "prefill",
    r"claude(?!-([a-z]+-4-[6-9]|[a-z]+-5)\b)": "prefill-whitespace",
    r"claude-(opus-4-[7-9]|[a-z]+-5)\b": "temperature-deprecated",
    r"claude-sonnet-4-\d{8}": "text-after-call",
    r"claude-opus-(4-8|5)\b": "text-after-call-as-prefill",
    "claude-sonnet-5": "reasoning-only-turn",
    "nova": "leading-assistant cache-in-tools cache-after-tool-block cache-ttl "
    "cache-after-media s3-in-result broken-image broken-document large-document six-documents",
    "nova-micro": "image video document",
    "nova-lite": "takes-whitespace",
    "nova-pro": "reasoning",
    "llama": "leading-assistant content-beside-result text-beside-call cache any-tool one-tool "
    "last-turn-not-user system-message",
    "mistral": "leading-assistant content-beside-result cache",
    "mistral-large": "text-beside-call",
    "mistral-large-3": "stop-sequences",
    "mistral-small": "id-not-nine-characters",
    "pixtral": "result-image last-turn-not-user",
    "palmyra": "content-beside-result result-status",
    "deepseek": "cache",
    r"deepseek\.r1": "reasoning image",
    "gpt-oss|qwen": "reasoning-signature cache",
    "kimi-k3": "cache-field",
    r"gpt-5\.6": "reasoning-text result-image temperature top-p top-k",
}


def behaviours_of(model_id: str) -> list[str]:
    """An id of no known family gets the common ground: the faults that most models refuse."""
    rows = [quirks for pattern, quirks in FAMILIES.items() if re.search(pattern, model_id)]
    if not rows and ":prompt/" not in model_id:
        rows = ["leading-assistant blank-result null-json"]
    return " ".join(rows).split()
