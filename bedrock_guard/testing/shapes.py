"""Ways to read a wire body, for the checks."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

Json = dict[str, Any]

FROM_MODEL = "The model returned the following errors: "
IMAGE_STARTS = {"png": b"\x89PNG", "jpeg": b"\xff\xd8", "gif": b"GIF8", "webp": b"RIFF"}


class Refusal(NamedTuple):
    message: str
    code: str = "ValidationException"
    status: int = 400
    from_model: bool = False  # only then can it arrive inside a stream


def kind(block: Json) -> str:
    return next(iter(block), "")


def bodies(content: list[Json], wanted: str) -> list[Any]:
    return [block[wanted] for block in content if wanted in block]


def messages(request: Json) -> list[Json]:
    return list(request.get("messages", []))


def tools(request: Json) -> list[Json]:
    return list(request.get("toolConfig", {}).get("tools", []))


def blocks(request: Json, wanted: str, nested: bool = False) -> Iterator[tuple[str, Any]]:
    """The path and body of each block of one kind; with `nested`, inside results too."""
    for n, message in enumerate(messages(request)):
        for m, block in enumerate(message["content"]):
            if wanted in block:
                yield f"messages.{n}.content.{m}", block[wanted]
            elif nested and "toolResult" in block:
                for k, part in enumerate(block["toolResult"]["content"]):
                    if wanted in part:
                        yield f"messages.{n}.content.{m}.toolResult.content.{k}", part[wanted]


def turns(request: Json, role: str) -> Iterator[list[Json]]:
    """One role's turns as a model gets them: adjacent messages merged, cache points gone."""
    for found, run in groupby(messages(request), lambda message: message["role"]):
        if found == role:
            yield [block for each in run for block in each["content"] if "cachePoint" not in block]


def is_signed(block: Json) -> bool:
    reasoning = block.get("reasoningContent", {})
    return "redactedContent" in reasoning or bool(
        reasoning.get("reasoningText", {}).get("signature")
    )
