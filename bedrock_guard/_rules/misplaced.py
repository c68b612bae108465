"""Blocks and messages that stand where a model cannot take them."""

from .._request.blocks import ASSISTANT, SPEAKERS, USER, Block, Turn
from .._request.files import ATTACHMENTS
from .._request.values import dig, is_managed_prompt, with_value
from .errors import BAD_JSON, USER_REASONING
from .helpers import texts
from .helpers.exchanges import exchanges, ids
from .helpers.question import is_in_a_loop, prefill
from .helpers.texts import give_to_user, quote, text_for, turn_into_text
from .rule import RUN, Answer, Changes, Draft, Facts, Rule, Scope
from .tools import declared_names

NULL_JSON = "a result whose json is null"


@Rule(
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


@Rule(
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
                turn.put_answers_first(asked)
            for call in calls:
                yield call, "wrote a tool call in a user message as text"
            for block in turn.of("reasoningContent"):
                turn.replace(block)
                yield block, "dropped reasoning from a user message"


@Rule(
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


@Rule(
    "assistant-image",
    "on-rejection",
    assumes=("image",),
    errors={"'image' blocks are not permitted within assistant turns": ["image"]},
)
def assistant_image(draft: Draft, facts: Facts) -> Changes:
    """An assistant turn holds an image.

    It moves to the next user turn, with a note in both places. A prefill is left to fail.
    """
    kinds = [kind for kind in ATTACHMENTS if kind in facts]
    must_stay_last = draft.last() if is_in_a_loop(draft) else prefill(draft)
    for run in draft.runs(ASSISTANT):
        found = [each for each in draft.find(*kinds, turns=run) if not each[1].in_result]
        if not found or must_stay_last in run:
            continue
        for turn, block in found:
            turn.replace(block, text_for(block, texts.MOVED_FROM_REPLY.format(block.kind)))
            yield block, "moved an attachment from the assistant's turn to the user's"
        moved = [block for _, block in found]
        give_to_user(draft, run[-1], [text_for(moved[0], texts.FROM_REPLY), *moved])


_NO_TOOL_SEARCH = "Input tag 'tool_reference' found using 'type' does not match"
_FOUND_BY_SEARCH = ("content", "tool_references")


@Rule(
    "tool-reference",
    "on-rejection",
    only="anthropic",
    errors={
        "Tool reference ...not found in available tools": [RUN],
        _NO_TOOL_SEARCH: [Answer((_NO_TOOL_SEARCH,), Scope.CONVERSATION)],
    },
)
def tool_reference(draft: Draft, facts: Facts) -> Changes:
    """A `tool_reference` names a tool that is gone, or the request has no tool search.

    It becomes text that names the tool.
    """
    available = set() if _NO_TOOL_SEARCH in facts else declared_names(draft)

    def is_gone(reference: object) -> bool:
        return str(dig(reference, "tool_name")) not in available

    for turn, block in draft.find("toolReference", "toolSearchResult"):
        is_search = block.kind == "toolSearchResult"
        references = dig(block.body, *_FOUND_BY_SEARCH) if is_search else [block.body]
        if not (isinstance(references, list) and any(map(is_gone, references))):
            continue
        names = [quote(dig(each, "tool_name"), block) for each in filter(is_gone, references)]
        note = text_for(block, f"{texts.TOOL_REFERENCE} {', '.join(names)}")
        if is_search:  # the search and its result must stay
            kept = [each for each in references if not is_gone(each)]
            block.body = with_value(block.body, _FOUND_BY_SEARCH, kept)
            turn.replace(block, block, note)
        else:
            turn.replace(block, note)
        yield block, "wrote a reference to a tool as text"
