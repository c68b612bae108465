"""Results that hold search results or tool references, which Claude takes only by themselves."""

from .._request.blocks import Block
from .helpers.exchanges import exchanges
from .helpers.texts import turn_into_text
from .rule import Changes, Draft, Facts, Rule

ALONE = ("toolReference", "searchResult")  # of both, the first stays: it works nowhere else


def part_that_stands_alone(result: Block) -> Block | None:
    return next((part for kind in ALONE for part in result.parts if part.kind == kind), None)


@Rule(
    "mixed-result",
    "always",
    kinds=ALONE,
    errors={
        "if any blocks in a tool result are of type `search_result`, all blocks must be": [
            "searchResult"
        ],
        "cannot be mixed with other content": ["toolReference"],
    },
)
def mixed_result(draft: Draft, facts: Facts) -> Changes:
    """A result holds other content beside a search result or a tool reference.

    That content moves to just after the results, labelled as the tool's. This waits for a
    rejection, unless it was another repair that put the content there.
    """
    for _, answering in exchanges(draft):
        results, moved = draft.find("toolResult", turns=answering), []
        for _, result in results:
            if others := _parts_to_move(result, facts):
                moved.append(result.as_kind("toolResult", {"toolUseId": result.id}))
                moved[-1].parts, gone = others, set(others)
                result.parts = [part for part in result.parts if part not in gone]
                yield result, "moved the rest of a result from beside what must stand alone"
        if moved:
            turn, last = results[-1]
            turn.replace(last, last, *moved)
            turn_into_text(draft, turn, moved)


def _parts_to_move(result: Block, facts: Facts) -> list[Block]:
    if not (alone := part_that_stands_alone(result)):
        return []
    others = [part for part in result.parts if part.kind not in (alone.kind, "cachePoint")]
    is_our_mix = any(part.source is None or part.home != alone.home for part in others)
    return others if is_our_mix or alone.kind in facts else []
