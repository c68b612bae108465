"""Every call needs exactly one result, in the very next turn."""

from collections import Counter

from .._request.blocks import ASSISTANT, SPEAKERS, USER, Block, Turn
from .._request.draft import Draft
from .._request.scan import NO_TOOLS, REPEATED_CALL, STRAY, UNANSWERED
from .helpers.exchanges import (
    answer_to,
    awaited_calls,
    ids,
    put_answers_first,
    question_of,
    run_from,
    server_ids,
)
from .helpers.names import hashed_id, unused
from .helpers.quoting import turn_into_text
from .rule import Changes, Facts, rule
from .text import NO_OUTPUT
from .wordings import NO_RESULT_AFTER_CALL, USER_REASONING

NO_RESULT = "[no result was recorded for this tool call]"

_EXPECTED_RESULTS = "Expected toolResult blocks at ... for the following Ids"
_TOO_MANY_RESULTS = "The number of toolResult blocks at ... exceeds the number of toolUse blocks"


@rule(
    "misplaced-block",
    order=40,
    timing="always",
    suspects=("toolUse", "reasoningContent"),
    errors=["User messages cannot contain tool uses", USER_REASONING],
)
def misplaced_block(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """A user turn holds a tool call or reasoning, as summarisers make.

    The call becomes labelled text. The reasoning is dropped.
    """
    for turn in turns:
        if turn.role != USER:
            continue
        calls, reasoning = turn.of("toolUse"), turn.of("reasoningContent")
        if calls:
            turn_into_text(turn, calls)
            put_answers_first(draft, turn)
        if reasoning:
            draft.remove(turn, reasoning)
        for call in calls:
            yield call.path, "wrote a tool call in a user message as text"
        for block in reasoning:
            yield block.path, "dropped reasoning from a user message"


@rule(
    "missing-tool-config",
    order=50,
    timing="always",
    suspects=(NO_TOOLS,),
    errors=["The toolConfig field must be defined when using toolUse and toolResult"],
)
def missing_tool_config(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """The history has tool blocks and the request has no tools, as in a summary call.

    Calls and results become labelled text. No dummy tool is added, because models call it. Not with
    a managed prompt, which brings its own tools.
    """
    if "toolConfig" in draft.fields or draft.uses_managed_prompt():
        return
    for turn in draft.holding("toolUse", "toolResult"):
        blocks = [block for block in turn.blocks if block.kind in ("toolUse", "toolResult")]
        if blocks and turn.role in SPEAKERS:
            turn_into_text(turn, blocks)
            for block in blocks:
                yield block.path, "wrote a tool block as text, as the request declares no tools"


@rule(
    "split-results",
    order=110,
    timing="always",
    suspects=(STRAY,),
    errors=[_EXPECTED_RESULTS, _TOO_MANY_RESULTS],
)
def split_results(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """Calls, or their results, are spread over adjacent messages.

    The messages are gathered into one turn, results first, up to the last matching result.
    """
    back, on = draft.before, draft.after
    seen: set[Turn] = set()
    for turn in turns:
        if turn.role == USER and turn not in seen:
            answering = run_from(turn, back, USER)[::-1] + run_from(on(turn), on, USER)
            asking = run_from(question_of(draft, answering[0]), back, ASSISTANT)[::-1]
            seen.update(answering)
            if asking and len(asking) + len(answering) > 2:
                yield from _gather(draft, asking, answering)


def _gather(draft: Draft, asking: list[Turn], answering: list[Turn]) -> Changes:
    # A result goes to the latest call with its id. Earlier messages that get none stay apart:
    # they went out that way before the model's reply followed them.
    unclaimed = Counter(result.id for turn in answering for result in turn.of("toolResult"))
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
        yield turn.path, "gathered a message into the turn that made the tool calls"

    asked = ids(asking[first], "toolUse")
    last = max(index for index, turn in enumerate(answering) if ids(turn, "toolResult") & asked)
    for turn in answering[1 : last + 1]:
        draft.merge(answering[0], turn)
        yield turn.path, "gathered a message into the turn that answers the tool calls"
    if last:
        put_answers_first(draft, answering[0])


@rule(
    "duplicate-tool-id",
    order=120,
    timing="always",
    suspects=(REPEATED_CALL, STRAY),
    errors=["blocks at ... contain duplicate Ids"],
)
def duplicate_tool_id(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """One id appears twice in one message.

    Later calls get a new id, and results are paired with them by position. Two results for one call
    become one, with the content of both unless it is identical, and `status` only if they agree.
    """
    for turn in turns:
        asking = turn if turn.role == ASSISTANT else question_of(draft, turn)
        if not (asking and (calls := asking.of("toolUse"))):
            continue
        taken = ids(asking, "toolUse")
        new_ids: dict[object, list[object]] = {}
        for call in calls:
            same = new_ids.setdefault(call.id, [])
            if same:
                call.update(toolUseId=unused(hashed_id, f"{call.id}_{len(same) + 1}", taken))
                taken.add(call.id)
                yield call.path, "gave a new id to a tool call that repeats one"
            same.append(call.id)
        for holder in (asking, answer_to(draft, asking)):
            if holder and len(results := holder.of("toolResult")) > 1:
                yield from _share_out(draft, holder, results, new_ids)


def _share_out(
    draft: Draft, turn: Turn, results: list[Block], new_ids: dict[object, list[object]]
) -> Changes:
    by_id: dict[object, list[Block]] = {}
    for result in results:
        by_id.setdefault(result.id, []).append(result)
    surplus = []
    for old_id, call_ids in new_ids.items():
        same = by_id.get(old_id, [])
        for result, call_id in zip(same[1:], call_ids[1:], strict=False):
            result.update(toolUseId=call_id)
        if len(same) > len(call_ids):
            _combine(same[len(call_ids) - 1 :])
            surplus += same[len(call_ids) :]
    draft.remove(turn, surplus)
    for result in surplus:
        yield result.path, "merged a second result for one tool call into the first"


def _combine(results: list[Block]) -> None:
    first = results[0]
    contents = {repr([part.wire() for part in result.parts]): result.parts for result in results}
    parts = [part for content in contents.values() for part in content]
    output = [part for part in parts if not (part.is_blank() or part.body == NO_OUTPUT)]
    if any(part.kind != "cachePoint" for part in output):
        first.parts = output
    if any(result.body.get("status") != first.body.get("status") for result in results):
        first.omit("status")


@rule(
    "unanswered-call",
    order=130,
    timing="always",
    suspects=(UNANSWERED,),
    errors=[_EXPECTED_RESULTS, NO_RESULT_AFTER_CALL],
)
def unanswered_call(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """A tool call has no result in the next turn, as after an interruption.

    It gets the result `[no result was recorded for this tool call]`, with no `status`. The tool may
    have run: a model that is told otherwise might repeat a payment. A result that was filed in the
    call's own message is moved instead.
    """
    for turn in turns:
        if turn.role != ASSISTANT:
            continue
        answer = answer_to(draft, turn)
        answered = ids(answer, "toolResult")
        misfiled = {result.id: result for result in turn.of("toolResult")}
        results = []
        for call in awaited_calls(turn):
            if call.id in answered:
                continue
            if result := misfiled.get(call.id):
                yield result.path, "moved a tool result from the assistant's message to the user's"
            else:
                result = Block("toolResult", {"toolUseId": call.id, "content": []}, call.path)
                result.parts = [Block("text", NO_RESULT, call.path)]
                yield call.path, f"answered a tool call with {NO_RESULT}"
            results.append(result)
        if not results:
            continue
        # Past a message of another role only to join real results.
        if answer and (answer is draft.after(turn) or answered & ids(turn, "toolUse")):
            answer.blocks[:0] = results
        else:
            answer = draft.add(turn, USER, results)
        if misfiled:
            draft.remove(turn, results)
            draft.mark(answer, [part for result in results for part in result.parts])


@rule(
    "orphan-result",
    order=140,
    timing="always",
    suspects=(STRAY,),
    errors=[_TOO_MANY_RESULTS, "unexpected `tool_use_id` found in `tool_result` blocks"],
)
def orphan_result(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """A result's call is not in the previous turn: it was trimmed away, or answered late.

    The result becomes labelled text in the same turn, after any real results. Its images and
    documents follow it.
    """
    for turn in turns:
        results = turn.of("toolResult")
        asked = ids(question_of(draft, turn), "toolUse") if turn.role == USER else server_ids(turn)
        if orphans := [result for result in results if result.id not in asked]:
            turn_into_text(turn, orphans)
            put_answers_first(draft, turn)
            for result in orphans:
                yield result.path, "wrote a tool result that has no call as text"
