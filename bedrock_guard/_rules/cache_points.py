"""Where cache points may stand, and how many."""

from collections.abc import Iterator

from .._request.blocks import Block, Turn
from .._request.draft import Draft
from .._request.limits import can_be_cached
from .._request.scan import SYSTEM, TOOLS
from .media import is_non_pdf_document
from .rule import Changes, Facts, rule


@rule(
    "cache-point",
    order=210,
    timing="always",
    suspects=("cachePoint",),
    errors=[
        "There is nothing available to cache",
        "Cache point cannot be inserted after reasoning block",
    ],
)
def cache_point(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """A cache point is first in its list, right after reasoning, or inside a result.

    It is dropped; the one inside a result moves to just after it.
    """
    for turn in turns:
        kept: list[Block] = []
        moved = None
        for block in turn.blocks:
            if block.kind != "cachePoint":
                kept.append(block)
            elif not can_be_cached(kept[-1].kind if kept else None):
                yield block.path, "dropped a cache point that has nothing to cache"
            elif kept[-1] is moved:
                kept[-1] = block  # one point to a place is enough
            else:
                kept.append(block)
            if nested := [part for part in block.parts if part.kind == "cachePoint"]:
                block.parts = [part for part in block.parts if part.kind != "cachePoint"]
                kept.append(moved := nested[-1])
                for point in nested:
                    yield point.path, "moved a cache point from inside a tool result to after it"
        turn.blocks = kept


@rule(
    "unsupported-cache",
    order=500,
    timing="on-rejection",
    holding=("cachePoint",),
    errors=["You invoked an unsupported model or your request did not allow prompt caching"],
)
def unsupported_cache(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """The model has no prompt caching. This rejection is a 403 `AccessDeniedException`.

    All cache points are dropped.
    """
    points = [(turn, point) for turn in turns for point in turn.of("cachePoint")]
    return _drop(draft, points, "dropped a cache point, as the model has no prompt caching")


def _longest_ttl(rejected: Draft) -> list[str]:
    points = [point for turn in rejected.holding("cachePoint") for point in turn.of("cachePoint")]
    return ["ttl 1h" if any(point.body.get("ttl") == "1h" for point in points) else "ttl 5m"]


@rule(
    "cache-limits",
    order=510,
    timing="on-rejection",
    holding=("cachePoint",),
    assumes=None,
    errors={
        "A maximum of <n> blocks with cache_control may be provided": "{}",
        "content.<n>.type: Field required": "after a document",
        "#/toolConfig/...: extraneous key [cachePoint] is not permitted": "in tools",
        "#/system/...: extraneous key [cachePoint] is not permitted": "in system",
        "#/messages/...: extraneous key [cachePoint] is not permitted": "after a tool block",
        "extraneous key [cachePoint] is not permitted": lambda rejected: [
            "in tools" if rejected.turn(TOOLS).of("cachePoint") else "after a tool block"
        ],
        "a ttl='1h' cache_control block must not come after a ttl='5m'": "ttl order",
        "Extended TTL prompt caching is only supported for Anthropic models": _longest_ttl,
    },
)
def cache_limits(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """There are too many cache points, or one has a place or a `ttl` that the model refuses.

    As little is dropped as will do: the misplaced point, the oldest points in messages, or the
    `ttl`. A `ttl` is never raised, because that costs more.
    """
    misplaced = [
        (turn, point) for turn in turns for point, place in _places(turn) if place in facts
    ]
    yield from _drop(draft, misplaced, "dropped a cache point from a place that the model refuses")

    if limits := [int(fact) for fact in facts if fact.isdigit()]:
        points = [(turn, point) for turn in turns for point in turn.of("cachePoint")]
        points.sort(key=lambda found: found[0].position <= SYSTEM)
        surplus = points[: max(0, len(points) - min(limits))]
        yield from _drop(draft, surplus, "dropped an old cache point, as there were too many")

    after_short = False
    for turn in turns:
        for point in turn.of("cachePoint"):
            ttl = point.body.get("ttl")
            if f"ttl {ttl}" in facts or (ttl == "1h" and after_short and "ttl order" in facts):
                point.omit("ttl")
                yield point.path, "dropped a cache point's ttl"
            after_short = after_short or ttl != "1h"


def _places(turn: Turn) -> Iterator[tuple[Block, str | None]]:
    place = None
    for block in turn.blocks:
        if block.kind == "cachePoint":
            yield block, place
        elif turn.position <= SYSTEM:
            place = "in tools" if turn.position == TOOLS else "in system"
        elif block.kind in ("toolUse", "toolResult"):
            place = "after a tool block"
        else:
            place = "after a document" if is_non_pdf_document(block) else None


def _drop(draft: Draft, points: list[tuple[Turn, Block]], detail: str) -> Changes:
    by_turn: dict[Turn, list[Block]] = {}
    for turn, point in points:
        by_turn.setdefault(turn, []).append(point)
        yield point.path, detail
    for turn, unwanted in by_turn.items():
        draft.remove(turn, unwanted)
