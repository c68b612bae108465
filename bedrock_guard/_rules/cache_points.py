"""Where cache points may stand, and how many. None in a system message is moved."""

from collections.abc import Iterator
from typing import NamedTuple

from .._request.blocks import LISTS, SPEAKERS, SYSTEM, TOOLS, Block, Turn
from .._request.limits import can_be_cached
from .layout import is_non_pdf_document
from .rule import Answer, Changes, Draft, Facts, Found, Rejection, Rule, drop_each

# Facts: where the model takes no cache point.
ANYWHERE = "anywhere"
IN_TOOLS = "in the tools"
IN_A_RESULT = "inside a result"
AFTER_A_NON_PDF_DOCUMENT = "after a document that is not a PDF"
_AFTER = {
    "toolUse": "after a tool block",
    "toolResult": "after a tool block",
    "document": "after a PDF",
    "image": "after an image",
    "video": "after a video",
}
_LONG_TTL_AFTER_SHORT = "a ttl='1h' cache_control block must not come after a ttl='5m'"


class Ttl(NamedTuple):
    value: str


_ANY_TTL = Answer((Ttl("1h"), Ttl("5m")))


@Rule(
    "cache-point",
    "always",
    kinds=("cachePoint",),
    assumes=(IN_A_RESULT,),
    errors=[
        "There is nothing available to cache",
        "Cache point cannot be inserted after reasoning block",
        "cache_control cannot be set for empty text blocks",
        "thinking.cache_control: Extra inputs are not permitted",
    ],
)
def cache_point(draft: Draft, facts: Facts) -> Changes:
    """A cache point is first in its list, right after reasoning, or inside a result.

    It is dropped; the one inside a result moves to just after it. In an Anthropic body, a point
    moves to the nearest earlier block that can hold it.
    """
    for turn in dict(draft.find("cachePoint")):
        kept: list[Block] = []
        moved = None
        for block in turn.blocks:
            if block.kind != "cachePoint":
                kept.append(block)
            elif kept and kept[-1] is moved:
                kept[-1] = block  # one point to a place is enough
            elif can_be_cached(kept[-1].kind if kept else None):
                kept.append(block)
            elif draft.format.is_anthropic and _move_back(draft, turn, kept, block):
                yield block, "moved a cache point to an earlier block that can hold it"
            else:
                yield block, "dropped a cache point that has nothing to cache"
            parts = block.parts
            nested = [part for part in parts if part.kind == "cachePoint"] if parts else None
            if nested and (IN_A_RESULT in facts or parts[0] is nested[0]):
                block.parts = [part for part in parts if part.kind != "cachePoint"]
                kept.append(moved := nested[-1])
                for point in nested:
                    yield point, "moved a cache point from inside a tool result to after it"
        turn.blocks = kept


def _move_back(draft: Draft, turn: Turn, blocks: list[Block], point: Block) -> bool:
    previous = draft.before(turn) if turn.role in SPEAKERS else None
    for earlier in (blocks, previous.blocks if previous and previous.role in SPEAKERS else []):
        for index in reversed(range(len(earlier))):
            if earlier[index].kind == "cachePoint":
                return False
            if can_be_cached(earlier[index].kind):
                earlier.insert(index + 1, point)
                return True
    return False


@Rule(
    "unsupported-cache",
    "on-rejection",
    assumes=(ANYWHERE,),
    errors={
        "You invoked an unsupported model or your request did not allow prompt caching": [ANYWHERE],
        "This model doesn't support the cachePoint field": [IN_TOOLS, ANYWHERE],
    },
)
def unsupported_cache(draft: Draft, facts: Facts) -> Changes:
    """The model has no prompt caching, or none in tools. The first error below is a 403.

    All cache points are dropped. After the second error, only those in tools go first.
    """
    points = draft.find("cachePoint", any_role=True)
    if ANYWHERE not in facts:
        points = [found for found in points if found[0].role == TOOLS]
    return drop_each(points, "dropped a cache point, as the model has no prompt caching")


def _places(draft: Draft) -> Iterator[tuple[Found, str | None]]:
    for turn in dict(draft.find("cachePoint")):
        place = None
        for block in turn.blocks:
            if block.kind == "cachePoint":
                yield (turn, block), IN_TOOLS if turn.role == TOOLS else place
            elif is_non_pdf_document(block):
                place = AFTER_A_NON_PDF_DOCUMENT
            else:
                place = _AFTER.get(block.kind)


def _place_refused(rejection: Rejection) -> list[str]:
    """The places that the points stand in, the one at the error's path first."""
    by_point = {point: place for (_, point), place in _places(rejection.sent) if place}
    places = list(by_point.values())
    path = rejection.error.path
    if path is None:
        return places[:1] if rejection.error.match("#/toolConfig/") else places
    named = rejection.named_message("cachePoint")
    first = [place for point, place in by_point.items() if point in named]
    return [place for place in dict.fromkeys([*first, *places]) if place != IN_TOOLS]


@Rule(
    "cache-limits",
    "on-rejection",
    assumes=None,
    errors={
        "A maximum of <n> blocks with cache_control may be provided": lambda r: r.numbers,
        "content.<n>.type: Field required": [
            AFTER_A_NON_PDF_DOCUMENT,
            Answer((AFTER_A_NON_PDF_DOCUMENT, _AFTER["document"])),
        ],
        "cache_control...ttl: Extra inputs are not permitted": [_ANY_TTL],
        "extraneous key [cachePoint] is not permitted": _place_refused,
        _LONG_TTL_AFTER_SHORT: [_LONG_TTL_AFTER_SHORT],
        "Extended TTL prompt caching is only supported for Anthropic models": [
            Ttl("1h"),
            _ANY_TTL,
        ],
    },
)
def cache_limits(draft: Draft, facts: Facts) -> Changes:
    """There are too many cache points, or one has a place or a `ttl` that the model refuses.

    As little is dropped as will do: the misplaced point, the oldest points in messages, or the
    `ttl`. A `ttl` is never raised, because that costs more.
    """
    misplaced = [found for found, place in _places(draft) if place in facts]
    yield from drop_each(misplaced, "dropped a cache point from a place that the model refuses")

    if limits := [fact for fact in facts if isinstance(fact, int)]:
        surplus = max(0, len(draft.find("cachePoint", any_role=True)) - min(limits))
        points = sorted(draft.find("cachePoint"), key=lambda found: found[0].role in LISTS)
        yield from drop_each(points[:surplus], "dropped an old cache point, as there were too many")

    after_short = False
    for turn, point in draft.find("cachePoint", any_role=True):
        ttl = point.body.get("ttl")
        is_late = ttl == "1h" and after_short and _LONG_TTL_AFTER_SHORT in facts
        if (is_late and turn.role != SYSTEM) or Ttl(str(ttl)) in facts:
            point.omit("ttl")
            yield point, "dropped a cache point's ttl"
        after_short = after_short or ttl != "1h"
