"""Blocks and messages that stand where a model cannot take them."""

from .._request.blocks import SPEAKERS, USER, Block, Turn
from .._request.draft import Draft
from .._request.values import is_managed_prompt
from .errors import BAD_JSON, LAST_TURN, USER_REASONING
from .helpers.exchanges import exchanges, ids, put_answers_first
from .helpers.texts import FROM_SYSTEM, quote, text_for, turn_into_text
from .rule import RUN, Changes, Facts, rule

NULL_JSON = "a result whose json is null"
ANY_SYSTEM_MESSAGE = "This model doesn't support system messages"


@rule(
    "result-json",
    "always",
    errors={
        BAD_JSON: [RUN, NULL_JSON],
        "tool_result.content.<n>: Input should be an object": [RUN],
    },
)
def result_json(draft: Draft, facts: Facts) -> Changes:
    """A result's `json` is a list or a scalar, or its `text` is a number, a list or a dict.

    It is sent as JSON text. A `json` of null stays until Bedrock rejects it. In an Anthropic body,
    a bare string in a result becomes a text block, and an object with no `type` becomes JSON text.
    """
    for turn, part in draft.find("json", "text", "looseValue"):
        if not part.in_result:
            continue
        value = part.body
        if part.kind == "json":
            is_fine = isinstance(value, dict) or (value is None and NULL_JSON not in facts)
        else:
            is_fine = part.kind == "text" and (value is None or isinstance(value, str))
        if not is_fine:
            is_bare_text = part.kind == "looseValue" and isinstance(value, str)
            turn.replace(part, text_for(part, value if is_bare_text else quote(value, part)))
            yield part, "sent a JSON result that is not an object as text"


@rule(
    "misplaced-block",
    "always",
    errors=[
        "User messages cannot contain tool uses",
        "`tool_use` blocks can only be in `assistant` messages",
        USER_REASONING,
    ],
)
def misplaced_block(draft: Draft, facts: Facts) -> Changes:
    """A user turn holds a tool call or reasoning, as summarisers make.

    The call becomes labelled text. The reasoning is dropped.
    """
    holders = {turn for turn, _ in draft.find("toolUse", "reasoningContent") if turn.role == USER}
    for asking, answering in exchanges(draft) if holders else ():
        asked = set(ids(asking, "toolUse"))
        for turn in answering:
            if calls := turn.of("toolUse"):
                turn_into_text(draft, turn, calls)
                put_answers_first(turn, asked)
            for call in calls:
                yield call, "wrote a tool call in a user message as text"
            for block in turn.of("reasoningContent"):
                turn.replace(block)
                yield block, "dropped reasoning from a user message"


@rule(
    "missing-tool-config",
    "always",
    only="converse",
    errors=["The toolConfig field must be defined when using toolUse and toolResult"],
)
def missing_tool_config(draft: Draft, facts: Facts) -> Changes:
    """The history has tool blocks and the request has no tools, as in a summary call.

    Calls and results become labelled text. No dummy tool is added, because models call it. This is
    not done with a managed prompt, which brings its own tools.
    """
    if "toolConfig" in draft.fields or is_managed_prompt(draft.fields):
        return
    if "toolConfig" in draft.request:  # it had no tools, and the scan could not know that it goes
        draft.open_holders("toolUse", "toolResult")
    by_turn: dict[Turn, list[Block]] = {}
    for turn, block in draft.find("toolUse", "toolResult"):
        if turn.role in SPEAKERS:
            by_turn.setdefault(turn, []).append(block)
            yield block, "wrote a tool block as text, as the request declares no tools"
    for turn, blocks in by_turn.items():
        turn_into_text(draft, turn, blocks)


@rule(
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
    defeat the prompt cache. In an Anthropic body, those that open the history do move there.
    """
    for turn in draft.messages():
        if turn.role != "system" or (facts == {LAST_TURN} and draft.after(turn)):
            continue
        is_text = all(block.kind in ("text", "cachePoint") for block in turn.blocks)
        if draft.format.is_anthropic and is_text and not draft.before(turn):
            draft.system.blocks += [block for block in turn.blocks if not block.is_blank()]
            draft.drop(turn)
            yield turn, "moved a leading system message into the system prompt"
            continue
        turn.role, turn.source = USER, {**turn.source, "role": USER}
        for block in list(turn.blocks):
            if block.kind == "text" and not block.is_blank():
                block.body = f"{FROM_SYSTEM} {block.body}"
            elif block.kind in ("toolAddition", "toolRemoval"):
                turn.replace(block, text_for(block, f"{FROM_SYSTEM} {quote(block.source, block)}"))
        yield turn, "sent a system message as labelled user text"
