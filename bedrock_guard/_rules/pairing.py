"""Every call needs exactly one result, in the very next turn."""

from collections import Counter
from collections.abc import Callable
from itertools import pairwise, takewhile

from .._request.blocks import ASSISTANT, USER, Block, Turn
from .._request.history import is_bare_history
from .errors import NO_RESULT_AFTER_CALL
from .helpers.exchanges import Side, awaited_calls, exchanges, gather_answers, ids, server_ids
from .helpers.names import hashed_id, unused
from .helpers.question import TURNS_IN_A_LOOP, prefill
from .helpers.texts import CONTINUE, NO_OUTPUT, NO_RESULT, text_for, turn_into_text
from .rule import RUN, Changes, Draft, Facts, Rule, Unrepairable

ONE_ID_IN_TWO_TURNS = "`tool_use` ids must be unique"
UNFINISHED_SERVER_CALL = "a call that Bedrock ran itself, with no result"

_EXPECTED_RESULTS = "Expected toolResult blocks at ... for the following Ids"
_TOO_MANY_RESULTS = "The number of toolResult blocks at ... exceeds the number of toolUse blocks"


def _unpaired(draft: Draft) -> list[tuple[Side, Side]]:
    """The exchanges whose results do not answer their calls one to one."""
    return [exchange for exchange in exchanges(draft) if not _is_paired(*exchange)]


def _is_paired(asking: Side, answering: Side) -> bool:
    awaited = set()
    for turn in asking + answering:
        for block in turn.blocks:
            if block.kind == "toolUse":
                if block.id in awaited:
                    return False
                awaited.add(block.id)
            elif block.kind == "toolResult":
                if turn.role != USER or block.id not in awaited:
                    return False
                awaited.remove(block.id)
    return not awaited


@Rule("split-results", "always", only="converse", errors=[_EXPECTED_RESULTS, _TOO_MANY_RESULTS])
def split_results(draft: Draft, facts: Facts) -> Changes:
    """Calls, or their results, are spread over adjacent messages.

    The messages are gathered into one turn, results first, up to the last matching result.
    """
    for asking, answering in exchanges(draft, joined=True):
        if asking and answering and len(asking) + len(answering) > 2:
            # A message of another role is not gathered, and nor is anything beyond one.
            asking = _adjacent(asking[::-1], draft.before)[::-1]
            yield from _gather(draft, asking, _adjacent(answering, draft.after))


def _adjacent(side: Side, step: Callable[[Turn], Turn | None]) -> Side:
    pairs = takewhile(lambda pair: step(pair[0]) is pair[1], pairwise(side))
    return [side[0], *(turn for _, turn in pairs)]


def _gather(draft: Draft, asking: Side, answering: Side) -> Changes:
    # A result goes to the latest call with its id. Earlier messages that get none stay apart:
    # they went out that way before the model's reply followed them.
    unclaimed = Counter(ids(answering, "toolResult"))
    first = len(asking)
    for index in reversed(range(len(asking))):
        for call in asking[index].of("toolUse"):
            if unclaimed[call.id]:
                unclaimed[call.id] -= 1
                first = index
    if first == len(asking):
        return
    for turn in asking[first + 1 :]:
        draft.merge(asking[first], turn)
        yield turn, "gathered a message into the turn that made the tool calls"
    for turn in gather_answers(draft, answering, set(ids([asking[first]], "toolUse"))):
        yield turn, "gathered a message into the turn that answers the tool calls"


@Rule(
    "duplicate-tool-id",
    "always",
    errors={
        "blocks at ... contain duplicate Ids": [RUN],
        "each tool_use must have a single result": [RUN],
        ONE_ID_IN_TWO_TURNS: [RUN, ONE_ID_IN_TWO_TURNS],
    },
)
def duplicate_tool_id(draft: Draft, facts: Facts) -> Changes:
    """One id appears twice in one turn, or in two turns for a model that refuses that.

    Later calls get a new id, and results are paired with them by position. Two results for one call
    become one, with the content of both unless it is identical, and `status` only if they agree.
    """
    if ONE_ID_IN_TWO_TURNS in facts:
        uses: Counter[object] = Counter()
        for asking, answering in exchanges(draft):
            yield from _make_unique(draft, asking, answering, uses)
    for asking, answering in _unpaired(draft):
        calls, results = ids(asking, "toolUse"), ids(asking + answering, "toolResult")
        if len(set(calls)) < len(calls) or len(set(results)) < len(results):
            yield from _make_unique(draft, asking, answering, Counter())


def _make_unique(draft: Draft, asking: Side, answering: Side, uses: Counter[object]) -> Changes:
    taken = set(ids(asking, "toolUse"))
    new_ids: dict[object, list[object]] = {}
    for call in [call for turn in asking for call in turn.of("toolUse")]:
        old = call.id
        uses[old] += 1
        if uses[old] > 1:
            call.update(toolUseId=unused(hashed_id, f"{old}_{uses[old]}", taken))
            taken.add(call.id)
            yield call, "gave a new id to a tool call that repeats one"
        new_ids.setdefault(old, []).append(call.id)
    for side in (asking, answering):
        yield from _share_out(draft, side, new_ids)


def _share_out(draft: Draft, side: Side, new_ids: dict[object, list[object]]) -> Changes:
    by_id: dict[object, list[tuple[Turn, Block]]] = {}
    for turn, result in draft.find("toolResult", turns=side):
        by_id.setdefault(result.id, []).append((turn, result))
    for old_id, call_ids in new_ids.items():
        same = by_id.get(old_id, [])
        for (_, result), call_id in zip(same, call_ids, strict=False):
            if call_id != old_id:
                result.update(toolUseId=call_id)
        if surplus := same[len(call_ids) :]:
            _, kept = same[len(call_ids) - 1]
            _combine([kept, *(result for _, result in surplus)])
        for turn, result in surplus:
            turn.replace(result)
            yield result, "merged a second result for one tool call into the first"
    for turn in side[1:]:
        if turn.is_empty() and by_id:  # empty-message has had its turn
            draft.drop(turn)


def _combine(results: list[Block]) -> None:
    first = results[0]
    contents = {
        repr([(part.kind, part.body) for part in result.parts]): result.parts for result in results
    }
    parts = [part for content in contents.values() for part in content]
    output = [part for part in parts if not (part.is_blank() or part.body == NO_OUTPUT)]
    if any(part.kind != "cachePoint" for part in output):
        first.parts = output
    if any(result.body.get("status") != first.body.get("status") for result in results):
        first.omit("status")


@Rule(
    "unanswered-call",
    "always",
    errors={
        _EXPECTED_RESULTS: [RUN, UNFINISHED_SERVER_CALL],
        NO_RESULT_AFTER_CALL: [RUN],
    },
)
def unanswered_call(draft: Draft, facts: Facts) -> Changes:
    """A tool call has no result in the next turn, as after an interruption.

    It gets the result `[no result was recorded for this tool call]`, with no `status`. The tool may
    have run: a model that is told otherwise might repeat a payment. A result that was filed in the
    call's own message is moved instead. A call that Bedrock ran itself, and that was cut off before
    its result, becomes labelled text once Bedrock has rejected it. A history is left to fail if its
    last three messages with calls all lack a result, and the user has said nothing since: that app
    is losing its results, and would run its tools without end.
    """
    unpaired = _unpaired(draft)
    if _is_losing_results(draft, unpaired):
        raise Unrepairable("unanswered-call", "messages", "three replies in a row have no results")
    waiting = _calls_awaiting_approval(draft) if unpaired else ()
    for asking, answering in unpaired:
        answered = set(ids(answering, "toolResult"))
        misfiled = {block.id: (turn, block) for turn in asking for block in turn.of("toolResult")}
        if UNFINISHED_SERVER_CALL in facts:
            yield from _unfinished_server_calls(draft, asking, answered | misfiled.keys())
        results = []
        for call in awaited_calls(asking):
            if call.id in answered:
                continue
            if call.id in misfiled:
                turn, result = misfiled[call.id]
                turn.replace(result)
                yield result, "moved a tool result from the assistant's message to the user's"
            elif call in waiting:
                continue
            else:
                body = {"toolUseId": call.id, "content": []}
                result = Block("toolResult", body, call.home, call.index)
                result.parts = [text_for(call, NO_RESULT)]
                yield call, f"answered a tool call with {NO_RESULT}"
            results.append(result)
        if not results:
            continue
        if not answering:
            draft.add(_end_of_calls(draft, asking), USER, results)
        # Go past a message of another role only to join real results.
        elif answering[0] is draft.after(asking[-1]) or answered & {*ids(asking, "toolUse")}:
            answering[0].blocks[:0] = results
        else:
            draft.add(asking[-1], USER, results)


def _is_losing_results(draft: Draft, unpaired: list[tuple[Side, Side]]) -> bool:
    if sum(len(asking) for asking, _ in unpaired) < TURNS_IN_A_LOOP:
        return False  # which spares opening the end of the history
    answered: set[object] = set()
    lost, turn = 0, draft.last()
    while turn and lost < TURNS_IN_A_LOOP and not _says_something(turn):
        answered.update(ids([turn], "toolResult"))
        if calls := awaited_calls([turn]):
            if all(call.id in answered for call in calls):
                return False
            lost += 1
        turn = draft.before(turn)
    return lost == TURNS_IN_A_LOOP


def _calls_awaiting_approval(draft: Draft) -> list[Block]:
    """A stored history may end in calls that are still to be run. A request is being sent now."""
    turn = draft.last() if is_bare_history(draft.request) else None
    since: Side = []
    while turn and turn.role != ASSISTANT:
        since.append(turn)
        turn = draft.before(turn)
    calls: list[Block] = []
    while turn and turn.role == ASSISTANT:
        calls += turn.of("toolUse")
        turn = draft.before(turn)
    has_orphans = not {call.id for call in calls}.issuperset(ids(since, "toolResult"))
    return [] if has_orphans or any(map(_says_something, since)) else calls


def _says_something(turn: Turn) -> bool:
    """The user's word, or a tool's output that was stored as plain text."""
    said = (b for b in turn.blocks if not (b.kind == "toolResult" or b.says_nothing()))
    return turn.role == USER and any(block.body != CONTINUE for block in said)


def _end_of_calls(draft: Draft, asking: Side) -> Turn:
    """The last of these turns, short of a prefill or an empty reply, which must stay last."""
    apart = prefill(draft) if len(asking) > 1 else None
    said = [turn for turn in asking if turn is not apart and not turn.is_empty()]
    return (said or asking)[-1]


def _unfinished_server_calls(draft: Draft, asking: Side, answered: set[object]) -> Changes:
    for turn in asking:
        calls = [c for c in turn.of("toolUse") if c.body.get("type") and c.id not in answered]
        turn_into_text(draft, turn, calls)
        for call in calls:
            yield call, "wrote a server tool call that has no result as text"


@Rule(
    "orphan-result",
    "always",
    errors=[_TOO_MANY_RESULTS, "unexpected `tool_use_id` found in `tool_result` blocks"],
)
def orphan_result(draft: Draft, facts: Facts) -> Changes:
    """A result's call is not in the previous turn: it was trimmed away, or answered late.

    The result becomes labelled text in the same turn, after any real results. Its images, videos
    and documents follow it, in a user turn. All else stays inside the label.
    """
    for asking, answering in _unpaired(draft):
        asked = set(ids(asking, "toolUse"))
        for side, expected in ((answering, asked), (asking, server_ids(asking))):
            for turn in side:
                orphans = [result for result in turn.of("toolResult") if result.id not in expected]
                if orphans:
                    turn_into_text(draft, turn, orphans)
                    if turn.role == USER:
                        turn.put_answers_first(asked)
                for result in orphans:
                    yield result, "wrote a tool result that has no call as text"
