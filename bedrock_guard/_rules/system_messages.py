"""Messages with the role `system`, inside `messages`."""

from itertools import groupby, takewhile

from .._request.blocks import ASSISTANT, SYSTEM, TOOL_CHANGES, USER, Block, Turn
from .._request.history import is_bare_history
from .._request.values import dig, is_managed_prompt, without
from .errors import LAST_TURN
from .helpers.exchanges import Side
from .helpers.texts import FROM_SYSTEM, quote, text_for
from .rule import Changes, Draft, Facts, NotRepaired, Rule
from .settings import forced_choice

ANY_SYSTEM_MESSAGE = "This model doesn't support system messages"

# Keys of a system message in an Anthropic body: its effort, and when it stops being shown.
_DIRECTIVES = ("output_config", "clear_at")


@Rule(
    "system-position",
    "always",
    errors=[
        "role 'system' must follow a 'user' message",
        "role 'system' must precede an 'assistant' message or end the array",
        "use the top-level 'system' parameter",
    ],
)
def system_position(draft: Draft, facts: Facts) -> Changes:
    """A system message does not stand between a user turn and the reply to it.

    That message moves to just after the next user turn, or into `system` if it is text that opens
    the history. With no later user turn, it is left to fail. This waits for a rejection, unless it
    was another repair that took away the reply after it. One with `clear_at` never moves, as that
    would bring it back into force: it is dropped if its reply has gone, or else left to fail.
    """
    # A message that only sets a directive is taken anywhere.
    turns = [turn for turn in draft.messages() if turn.blocks or turn.role != SYSTEM]
    if not any(turn.role == SYSTEM for turn in turns):
        return
    runs = [list(run) for _, run in groupby(turns, lambda turn: turn.role)]
    waiting: Side = []
    for before, run, after in zip([[], *runs], runs, [*runs[1:], []], strict=False):
        if run[0].role == SYSTEM:
            follows_input = _is_input(before)
            is_in_place = follows_input and (not after or after[0].role == ASSISTANT)
            is_stranded = follows_input and _has_lost_its_reply(draft, run[-1], after)
            # Once one is waiting, those after it go too, so that none overtakes another.
            if waiting or ((facts or is_stranded) and not is_in_place):
                waiting += [turn for turn in run if not _is_cleared_by_the_user(turn)]
                for turn in filter(_is_cleared_by_the_user, run if is_stranded else ()):
                    draft.drop(turn)
                    yield turn, "dropped a system message that the next user turn has cleared"
        elif run[0].role == USER and waiting and not _user_goes_on(draft, run[-1]):
            yield from _move_after(draft, waiting, run[-1])
            waiting = []


def _is_input(run: Side) -> bool:
    return bool(run) and (run[-1].role == USER or _ends_in_a_result(run[-1]))


def _ends_in_a_result(reply: Turn) -> bool:
    """That of a tool which the server ran itself."""
    kinds = [dig(b.source, "type") or b.kind for b in reply.blocks if b.kind != "cachePoint"]
    return bool(kinds) and str(kinds[-1]).lower().endswith("result")


def _has_lost_its_reply(draft: Draft, message: Turn, after: Side) -> bool:
    between = range(message.index + 1, after[0].index if after else 0)
    return ASSISTANT in map(draft.role_at, between)


def _user_goes_on(draft: Draft, turn: Turn) -> bool:
    following = draft.after(turn)
    while following and following.role == SYSTEM:
        following = draft.after(following)
    return following is not None and following.role == USER


def _move_after(draft: Draft, messages: Side, user: Turn) -> Changes:
    place = user
    for message in messages:
        if place is user and _moved_into_the_prompt(draft, message):
            yield message, "moved a leading system message into the system prompt"
        else:
            draft.move(message, after=place)
            place = message
            yield message, "moved a system message to just after the next user turn"


def _moved_into_the_prompt(draft: Draft, message: Turn) -> bool:
    is_text = all(block.kind in ("text", "cachePoint") for block in message.blocks)
    has_a_prompt = not (is_managed_prompt(draft.fields) or is_bare_history(draft.request))
    if not (is_text and has_a_prompt and draft.starts_with(message)) or _has_a_directive(message):
        return False
    draft.system.blocks += [block for block in message.blocks if not block.is_blank()]
    draft.drop(message)
    return True


def _is_cleared_by_the_user(message: Turn) -> bool:
    return message.source.get("clear_at") not in (None, "never")


def _has_a_directive(message: Turn) -> bool:
    return _is_cleared_by_the_user(message) or bool(message.source.get("output_config"))


@Rule(
    "system-role",
    "on-rejection",
    assumes=(ANY_SYSTEM_MESSAGE,),
    errors=[
        ANY_SYSTEM_MESSAGE,
        'Unexpected role "system"',
        "role 'system' is not supported on this model",
        LAST_TURN,
    ],
)
def system_role(draft: Draft, facts: Facts) -> Changes:
    """A message inside `messages` has the role `system`, and the model does not take that.

    It becomes user text labelled `[system message]`, where it stands: moving it into `system` would
    defeat the prompt cache. In an Anthropic body, those that open the history do move there. A tool
    that such messages have removed is taken out of the request, and one that they have added is no
    longer deferred. What text cannot do is left to fail: `output_config`, `clear_at`, adding a tool
    that is not declared, changing an MCP server's, and removing one while a choice is forced.
    """
    messages = [turn for turn in draft.messages() if turn.role == SYSTEM]
    if facts == {LAST_TURN}:
        messages = list(takewhile(lambda turn: turn.role == SYSTEM, draft.messages()[::-1]))[::-1]
    changes = _tool_changes(draft, messages)
    is_forced = "toolRemoval" in changes.values() and forced_choice(draft)
    if None in changes or is_forced or any(map(_has_a_directive, messages)):
        yield NotRepaired(messages[0], "not repaired: a system message does what text cannot")
        return
    for tool, kind in changes.items():
        if tool and kind == "toolRemoval":
            draft.tools.replace(tool)
            yield tool, "left out a tool that a system message has removed"
        elif tool and tool.body.get("defer_loading"):
            tool.omit("defer_loading")
            yield tool, "stopped deferring a tool that a system message has added"
    for turn in messages:
        if draft.format.is_anthropic and _moved_into_the_prompt(draft, turn):
            yield turn, "moved a leading system message into the system prompt"
        else:
            _give_to_the_user(turn)
            yield turn, "sent a system message as labelled user text"


def _tool_changes(draft: Draft, messages: Side) -> dict[Block | None, str]:
    """The last change that was made to each tool. None stands for any that cannot be followed."""
    tools = {str(dig(tool.body, "name")): tool for tool in draft.tools.blocks}
    changes: dict[Block | None, str] = {}
    for _, change in draft.find(*TOOL_CHANGES, turns=messages, any_role=True):
        named = dig(change.body, "tool")
        is_plain = dig(named, "type") in (None, "tool_reference") and not dig(named, "serverName")
        is_plain &= not is_bare_history(draft.request)  # whose tools are out of reach
        if not (is_plain and isinstance(name := dig(named, "name"), str)):
            changes[None] = change.kind
        elif name in tools or change.kind == "toolAddition":  # or it is gone already
            changes[tools.get(name)] = change.kind
    return changes


def _give_to_the_user(turn: Turn) -> None:
    turn.source = without(turn.source, *_DIRECTIVES)
    turn.set_role(USER)
    for block in list(turn.blocks):
        if block.kind == "text" and not block.is_blank():
            block.body = f"{FROM_SYSTEM} {block.body}"
        elif block.kind in TOOL_CHANGES:
            turn.replace(block, text_for(block, f"{FROM_SYSTEM} {quote(block.source, block)}"))
