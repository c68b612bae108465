"""Matches the text of Bedrock's errors, and finds the block that one names."""

import json
import re
from collections.abc import Collection, Iterable
from enum import Enum, auto
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

from .._request.blocks import SPEAKERS, Block, Malformed, Turn, with_parts
from .._request.draft import Draft

# Errors with several causes, which belong to rules in several modules.
PREFILL = "This model does not support assistant message prefill"
LAST_TURN = "requires the last turn in the conversation to be a user message"
NO_RESULT_AFTER_CALL = "`tool_use` ids were found without `tool_result` blocks immediately after"
USER_REASONING = "User messages cannot contain reasoning content"
THINKING_EXPECTED = "Expected `thinking` or `redacted_thinking`, but found"
WRONG_IMAGE_LABEL = "image.format' failed to satisfy constraint"
WRONG_IMAGE_TYPE = "The detected file MIME type ... does not match the expected type"
IMAGE_TOO_WIDE = "exceed max allowed size...: <n> pixels"
BAD_JSON = "The format of the value at ...toolResult.content.<n>.json is invalid"
ANY_ERROR = "..."

# An error can quote a value of any length, and says what is wrong before or after it.
_ENDS_READ = 4000
_PATH = re.compile(r"messages[./](\d{1,9})(\.member)?(?:[./]content[./](\d{1,9}))?")
_PART = re.compile(r"tool_?result\.content\.(\d{1,9})")
_WILDCARDS = {
    "<n>": r"(\d{1,12}(?:,\d{3}){0,3}(?:\.\d{1,6})?)",
    "<word>": r"([\w.-]{1,200})",
    "...": ".{0,400}?",
}
_RELAYED = "the model returned the following errors:"
_FILTER = re.compile(
    r"\b(filter(s|ed|ing)?|guardrails?|blocked|safety|polic(y|ies))\b|content_(filter|policy)"
)
# An ARN or a model's id can hold any word, as in `role/admin` and `kimi-k2-thinking`.
_NAMES = re.compile(r"\barn:\S+|\b[a-z]+\.[a-z][\w.:]*-[\w.:-]+")
_QUOTE_LENGTH = 80  # characters that must agree, as an error may cut a long text short
_WILDCARD = re.compile(f"({'|'.join(map(re.escape, _WILDCARDS))})")


class Path(NamedTuple):
    """The indices in an error. They describe the request after Bedrock has translated it."""

    message: int
    block: int | None
    part: int | None


class Source(Enum):
    VALIDATION = auto()  # Bedrock's 400
    ACCESS = auto()  # Bedrock's 403
    BOTOCORE = auto()  # its own validator, before anything is sent


class Error:
    def __init__(self, text: str, source: Source = Source.VALIDATION, result: Any = None) -> None:
        self.source = source
        self.result = result  # what the caller gets, if this error stays
        if len(text) > 2 * _ENDS_READ:
            text = f"{text[:_ENDS_READ]} {text[-_ENDS_READ:]}"
        self.text = _plain(text)
        self._folded = self.text.lower()
        self.path = None
        if found := _PATH.search(self._folded):
            first = 1 if found[2] else 0  # paths through `member` count from one
            part = _PART.search(self._folded, found.end())
            numbers = (found[1], found[3], part and part[1])
            message, block, inner = (max(int(n) - first, 0) if n else None for n in numbers)
            self.path = Path(message or 0, block, inner)

    def match(self, wording: str) -> tuple[str, ...] | None:
        """What stands for each <n> and <word>, if the error has this wording."""
        if _longest_literal(wording) not in self._folded:
            return None
        found = _pattern(wording).search(self.text)
        return tuple(each.replace(",", "") for each in found.groups()) if found else None

    @property
    def is_relayed(self) -> bool:
        """Whether it is the model's own, and Bedrock only passes it on."""
        return _RELAYED in self._folded

    @property
    def is_from_a_filter(self) -> bool:
        """A verdict on content, which no other shape of the request may get round."""
        return _FILTER.search(self._folded) is not None

    @property
    def may_be_about_form(self) -> bool:
        return self.source is Source.VALIDATION and not self.is_from_a_filter

    def quotes(self, text: str) -> bool:
        """An error that opens with a text only says the same, unless the text is a key's name."""
        said = self._folded.rpartition(_RELAYED)[2].lstrip()
        starts = (form[:_QUOTE_LENGTH] for form in _as_quoted(text[: 2 * _QUOTE_LENGTH]))
        return any(start in said[1:] or said.startswith(f"{start}:") for start in starts)

    def own_words(self, texts: Iterable[str]) -> str:
        """In lower case, without names, and without those of these phrases that it quotes."""
        words, phrases = self._folded, {text for text in texts if " " in text.strip()}
        for phrase in sorted(filter(self.quotes, phrases), key=len, reverse=True):
            for form in _as_quoted(phrase):
                words = words.replace(form, " ")
        return _NAMES.sub(" ", words)


class Rejection(NamedTuple):
    """What a rule is told when one of its wordings matches."""

    error: Error
    captured: tuple[str, ...]
    sent: Draft
    # The facts that this rule was given earlier in the same call.
    earlier: Collection[Any]

    @property
    def numbers(self) -> list[int]:
        return [int(each) for each in self.captured if each.isdecimal()]

    def named(self, *kinds: str) -> list[Block]:
        """The blocks of these kinds at the error's path. This is only a hint."""
        path = self.error.path
        for blocks in _messages_at(self.sent, path.message) if path else ():
            found = [each for each in _blocks_at(blocks, path) if each.kind in kinds]
            if found:
                return found
        return []

    def named_message(self, kind: str) -> list[Block]:
        """The blocks of one kind in the message at the error's path."""
        messages = _messages_at(self.sent, self.error.path.message) if self.error.path else []
        holding = ([block for block in blocks if block.kind == kind] for blocks in messages)
        return next(filter(None, holding), [])


def appears_in(wording: str, texts: Iterable[str]) -> bool:
    """Whether one of these texts has the words of this wording."""
    words = _longest_literal(wording)
    return bool(words) and any(words in _plain(text).lower() for text in texts)


def callers_path(error: Error, sent: Draft) -> str | None:
    """Where the block that an error names stands in the caller's request, if somewhere else."""
    try:
        turns = sent.messages() if error.path else []
    except Malformed:
        return None
    if not error.path or error.path.message >= len(turns):
        return None
    message, index, _ = error.path
    blocks = turns[message].blocks
    if sent.format.is_anthropic:
        blocks = [block for block in blocks if block.kind != "cachePoint"]
    if index is not None and index < len(blocks):
        found, named = blocks[index].path, f"messages.{message}.content.{index}"
    else:
        found, named = turns[message].path, f"messages.{message}"
    return None if named.startswith(found) else found


def _messages_at(sent: Draft, index: int) -> list[list[Block]]:
    """The message with this index if neighbours of one role were merged first, and if not."""
    turns = sent.messages()
    spoken = (turn for turn in turns if turn.role in SPEAKERS)
    merged = [list(run) for _, run in groupby(spoken, lambda turn: turn.role)]
    runs: list[list[Turn]] = [*merged[index : index + 1], turns[index : index + 1]]
    return [[block for turn in run for block in turn.blocks] for run in runs]


def _blocks_at(blocks: list[Block], path: Path | None) -> list[Block]:
    if path is None or path.block is None:
        return with_parts(blocks)
    counted = [block for block in blocks if block.kind != "cachePoint"]
    found = counted[path.block : path.block + 1]
    if found and (parts := found[0].parts):
        return list(parts if path.part is None else parts[path.part : path.part + 1])
    return found


def _as_quoted(text: str) -> list[str]:
    """As it stands, and with JSON's escapes."""
    return [_plain(form).lower() for form in (text, json.dumps(text))]


def _plain(text: str) -> str:
    # Quoting and line breaks vary with the back end, and with how an error was copied.
    return " ".join(re.sub("[`'\"\\\\\u2019]", "", text).split())


@cache
def _longest_literal(wording: str) -> str:
    return max(_WILDCARD.split(_plain(wording).lower())[::2], key=len)


@cache
def _pattern(wording: str) -> re.Pattern[str]:
    pieces = _WILDCARD.split(_plain(wording))
    return re.compile("".join(_WILDCARDS.get(p) or re.escape(p) for p in pieces), re.IGNORECASE)
