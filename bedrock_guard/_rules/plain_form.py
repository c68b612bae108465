"""The last resort, for an error in words that no rule knows. It is made of the other rules."""

from collections.abc import Hashable
from typing import NamedTuple

from .._request.values import Json
from . import blanks, cache_points, layout, misplaced, pairing, reasoning, tool_values
from .rule import PLAIN, Changes, Draft, Facts, Rule


class Step(NamedTuple):
    # In the second step: how many messages the request had. Later signed reasoning is kept.
    bare_until: int | None = None


# Each rule gets the facts that it assumes under "always", the fact PLAIN, and those given here.
_LOSING_NOTHING: dict[Rule, tuple[Hashable, ...]] = {
    misplaced.result_json: (misplaced.NULL_JSON,),
    misplaced.system_role: (),
    misplaced.assistant_image: (),
    blanks.blank_system: (),
    blanks.blank_text: (blanks.BETWEEN_REASONING, blanks.AFTER_A_DOCUMENT),
    blanks.empty_tool_result: (blanks.RESULT_BESIDE_MEDIA,),
    blanks.empty_message: (),
    pairing.duplicate_tool_id: (pairing.ONE_ID_IN_TWO_TURNS,),
    pairing.unanswered_call: (pairing.UNFINISHED_SERVER_CALL,),
    tool_values.narrow_tool_use_id: (tool_values.NINE_CHARACTERS,),
    tool_values.empty_key: (),
    tool_values.result_status: (),
    tool_values.lone_surrogate: (),
    layout.leading_assistant: (),
    layout.result_image: (),
    layout.trailing_assistant: (),
    layout.text_after_call: (),
    layout.reasoning_first: (),
    layout.results_first: (),
    layout.content_beside_result: (),
    layout.text_beside_call: (),
    layout.result_parts: (),
    layout.alternating_roles: (),
    layout.prefill_whitespace: (),
    cache_points.cache_point: (),
}


def steps_for(request: Json) -> list[Step]:
    messages = request.get("messages")
    return [Step(), Step(len(messages))] if isinstance(messages, (list, tuple)) else []


def rules_in(step: Step) -> dict[str, set[Hashable]]:
    """The rules that a step is made of, each with its facts."""
    found = {
        each.name: {PLAIN, *(each.assumes or ()), *facts} for each, facts in _LOSING_NOTHING.items()
    }
    if step.bare_until is not None:
        found[reasoning.unsupported_reasoning.name] = {reasoning.SignedBefore(step.bare_until)}
        found[cache_points.unsupported_cache.name] = {cache_points.ANYWHERE}
    return found


@Rule("plain-form", "on-rejection", assumes=None, errors=[])
def plain_form(draft: Draft, facts: Facts) -> Changes:
    """Bedrock rejects the request, and no other rule has anything more to try.

    First every layout rule is applied at once, which loses nothing: only user and assistant, in
    turn; reasoning first; calls alone; results alone, with one text and no `status`; attachments
    after the results; ids of nine letters and digits; no blank keys or half characters; and a user
    turn last, unless the last is a prefill. If that fails, cache points and replayed reasoning go
    too. No setting, schema or attachment is changed. This is not done for an error that belongs to
    a rule which is off, such as `context-overflow`.
    """
    detail = "sent the conversation in the shape that every known model takes"
    if any(step.bare_until is not None for step in facts):
        detail += ", without cache points and replayed reasoning"
    yield "messages", detail
