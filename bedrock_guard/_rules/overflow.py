"""Histories that no longer fit the model's context window.

There is no tokenizer here. Sizes are in characters, and the error gives the ratio to cut by.
"""

from collections.abc import Generator, Iterator
from dataclasses import dataclass

from .._request.blocks import ASSISTANT, TOOL_CHANGES, USER, Block, Turn
from .._request.files import ATTACHMENTS, TEXT_FORMATS, size_of
from .attachment_limits import LARGEST_BODY, Most, fewer_bytes, take_out_surplus
from .helpers.markers import Reason, removable, take_out
from .helpers.question import has_citations, max_tokens_of
from .helpers.texts import SHORTENED, TURNS_REMOVED, quote, text_for
from .rule import Answer, Changes, Draft, Facts, Rejection, Rule, Scope
from .settings import SMALLEST_BUDGET, lower_max_tokens, thinking_places

_SHARE_OF_WINDOW = 0.75  # the rest is for turns to come
_BLIND_CUT = 0.65  # for an error with no numbers: the first size that fits is above half
_BLIND_CUTS = 12
_SHORTEST_RESULT = 1000
_SIZE_OF_AN_IMAGE = 6000
_OVERHEAD = 25  # of a block or a message
_CHARACTERS_TO_A_TOKEN = 3
# Frameworks compact on these too, so they must be known even where they give no numbers.
_WITHOUT_NUMBERS = (
    *("Input is too long", "prompt is too long", "Input Tokens Exceeded", "too many input tokens"),
    *("maximum context length", "context_length_exceeded", "exceeds the context window"),
    *("input tokens exceed the configured limit", "is longer than the model's context length"),
    *("too many total text bytes", "exceed model maximum", "exceed context limit"),
)

Cutting = Generator[tuple[Block | Turn, str], None, int]  # returns the size that it saved


@dataclass(frozen=True)
class Fit:
    """The first messages get this much room. Later ones do not count, so the cut stays the same."""

    messages: int
    size: int


def _size(block: Block) -> int:
    if block.kind in ATTACHMENTS and (size := size_of(block.body)):
        if block.body.get("format") in TEXT_FORMATS:
            return size
        return _SIZE_OF_AN_IMAGE if block.kind == "image" else max(_SIZE_OF_AN_IMAGE, size // 10)
    if block.kind == "toolResult":
        return 2 * _OVERHEAD + sum(map(_size, block.parts))
    return 0 if block.kind == "cachePoint" else _OVERHEAD + len(str(block.body))


def _total(turns: list[Turn]) -> int:
    return sum(_OVERHEAD + sum(map(_size, turn.blocks)) for turn in turns)


def _counted(turns: list[Turn]) -> list[Turn]:
    """Claude ignores all that comes before a summary."""
    summaries = [n for n, turn in enumerate(turns) if turn.of("compaction")]
    return turns[max(summaries, default=0) :]


def _size_sent(sent: Draft) -> int:
    return _total([sent.tools, sent.system, *_counted(sent.messages())])


def _cuts(sent: Draft, share: float, *max_tokens: int) -> Iterator[Answer]:
    size = _size_sent(sent) * share
    for count in range(_BLIND_CUTS):
        yield Answer(
            (Fit(sent.length, int(size * _BLIND_CUT**count)), *max_tokens), Scope.CONVERSATION
        )


def _blindly(rejection: Rejection) -> Iterator[Answer]:
    blobs = sum(size_of(block.body) for _, block in rejection.sent.find(*ATTACHMENTS))
    if blobs * 4 // 3 > LARGEST_BODY:  # then "too long" means the body's bytes
        return fewer_bytes(rejection)
    return _cuts(rejection.sent, _BLIND_CUT)


def _by_ratio(rejection: Rejection) -> Iterator[Answer]:
    used, window = rejection.numbers
    return _cuts(rejection.sent, _SHARE_OF_WINDOW * min(1, window / max(used, 1)))


def _with_output(sent: Draft, used: int, asked: int, window: int) -> Iterator[Answer]:
    """Input and output share the window."""
    least = 2 * SMALLEST_BUDGET if thinking_places(sent) else min(256, window // 50 + 2)
    if window - used >= least:
        limit = min(
            int((window - used) * _SHARE_OF_WINDOW), asked // 2 if asked > window else asked
        )
        yield Answer((limit if limit < asked else asked // 2,), Scope.CONVERSATION)
    output = min(asked, window // 4)
    room = min(window * _SHARE_OF_WINDOW, (window - output) * 0.9)
    yield from _cuts(sent, min(room / max(used, 1), 0.9), output)


def _window_given(rejection: Rejection) -> Iterator[Answer]:
    sent, error, [window] = rejection.sent, rejection.error, rejection.numbers
    _, asked = max_tokens_of(sent) or ((), 0)
    count = error.match(" <n> input tokens") or error.match("(<n> in the messages")
    if count and not error.match("at least <n> input tokens"):
        return _with_output(sent, int(count[0]), asked, window)
    # A count after "at least" is only a floor, so it takes an estimate.
    floor = int(count[0]) if count else 0
    estimate = max(_size_sent(sent) // _CHARACTERS_TO_A_TOKEN, floor)
    if estimate * _SHARE_OF_WINDOW > window or not asked:
        return _cuts(sent, _BLIND_CUT)
    if floor:  # the true count is between the floor and the window
        estimate = min(estimate, (floor + window) // 2)
    return _with_output(sent, estimate, asked, window)


@Rule(
    "context-overflow",
    "off",
    assumes=None,
    errors={
        "prompt is too long: <n> tokens > <n> maximum": _by_ratio,
        "too many total text bytes: <n> > <n>": _by_ratio,
        "Input length (<n>) exceeds model's maximum context length (<n>)": _by_ratio,
        "prompt tokens (<n>) exceed model maximum (<n>)": _by_ratio,
        "This model's maximum context length is <n> tokens": _window_given,
        "exceed context limit: <n> + <n> > <n>": lambda r: _with_output(r.sent, *r.numbers),
        **dict.fromkeys(_WITHOUT_NUMBERS, _blindly),
    },
)
def context_overflow(draft: Draft, facts: Facts) -> Changes:
    """The request is too long. This rule is off, as several frameworks compact on that error.

    Where the input alone fits, `maxTokens` is lowered. Otherwise the oldest large results are cut
    to their head and tail, attachments from tools get a marker, and last, old turns give way to a
    marker. The system prompt, the first and last user messages, and messages that add or remove a
    tool stay. About a quarter of the window is left for turns to come, and those turns go out with
    the same cuts.
    """
    if limits := [fact for fact in facts if isinstance(fact, int)]:
        yield from lower_max_tokens(draft, min(limits), "the room that is left,")
    for most in (fact for fact in facts if isinstance(fact, Most)):
        yield from take_out_surplus(draft, most)
    if fits := [fact for fact in facts if isinstance(fact, Fit)]:
        yield from _fit(draft, max(fits, key=lambda fit: (fit.messages, -fit.size)))


def _fit(draft: Draft, fit: Fit) -> Changes:
    turns = _counted([turn for turn in draft.messages() if turn.index < fit.messages])
    excess = _total([draft.tools, draft.system, *turns]) - fit.size
    last_user = max((n for n, turn in enumerate(turns) if turn.role == USER), default=0)
    old, newest = turns[:last_user], turns[last_user:]
    excess -= yield from _shorten(draft, old, excess)
    excess -= yield from _mark(draft, old, excess)
    # The model is waiting for the newest results, but they may be what overflowed.
    half = fit.size // 2
    needed = excess if _total(old) < half else min(excess, _total(newest) - half)
    excess -= yield from _shorten(draft, newest, needed)
    excess -= yield from _drop_turns(draft, turns[: last_user + 1], excess)
    yield from _mark(draft, newest, excess)


def _shorten(draft: Draft, turns: list[Turn], excess: int) -> Cutting:
    saved = 0
    for turn, result in draft.find("toolResult", turns=turns):
        if saved >= excess:
            break
        parts = [part for part in result.parts if part.kind in ("text", "json")]
        text = "\n".join(p.body if isinstance(p.body, str) else quote(p.body, p) for p in parts)
        half = max(_SHORTEST_RESULT, len(text) - (excess - saved) - 100) // 2
        if (cut := len(text) - 2 * half) >= 99:
            note = f"\n{SHORTENED.format(cut)}\n"
            before = _size(result)
            turn.replace(parts[0], text_for(parts[0], text[:half] + note + text[-half:]))
            for part in parts[1:]:
                turn.replace(part)
            saved += before - _size(result)
            yield result, "cut a tool result to its head and tail"
    return saved


def _mark(draft: Draft, turns: list[Turn], excess: int) -> Cutting:
    saved, chosen = 0, []
    for turn, block in removable(draft, draft.find(*ATTACHMENTS, turns=turns), Reason.NO_ROOM):
        if saved < excess:
            saved += _size(block) - 4 * _OVERHEAD
            chosen.append((turn, block))
    yield from take_out(draft, chosen, Reason.NO_ROOM)
    return saved


def _drop_turns(draft: Draft, turns: list[Turn], excess: int) -> Cutting:
    """A reply goes together with the user's answer to it, which keeps calls with their results."""
    rounds: list[list[Turn]] = [[]]
    for turn in turns:
        if turn.role == ASSISTANT and any(each.role == USER for each in rounds[-1][::-1]):
            rounds.append([])
        rounds[-1].append(turn)
    spoken = [turn for turn in turns if turn.role == USER and not turn.of("toolResult")]
    spoken = [turn for turn in spoken if turn.index >= 0]  # not a `[conversation start]`
    saved, kept, is_cited = 0, rounds[0], has_citations(draft)
    marked: list[Turn] | None = None
    for each in rounds[1:-1]:
        if saved >= excess:
            break
        is_a_task = spoken and (spoken[0] in each or spoken[-1] in each)
        changes_tools = draft.find(*TOOL_CHANGES, turns=each, any_role=True)
        if is_a_task or changes_tools or (is_cited and draft.find("document", turns=each)):
            kept = each
            continue
        if marked is not kept:
            marked, user = kept, [turn for turn in kept if turn.role == USER][-1]
            user.blocks.append(Block("text", TURNS_REMOVED, each[0].path))
        saved += _total(each)
        for turn in each:
            draft.drop(turn)
            yield turn, "dropped an old message"
    return saved
