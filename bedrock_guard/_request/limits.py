"""What Bedrock's API allows. Not read from botocore: old releases hold obsolete patterns."""

import re
from typing import NamedTuple

NAME_LENGTH = 64
NAME_CHARACTERS = "a-zA-Z0-9_-"
ID_CHARACTERS = "a-zA-Z0-9_.:-"
DOCUMENT_NAME_LENGTH = 200
DOCUMENT_CHARACTERS = r"a-zA-Z0-9_()\[\] -"

_MOST_VERDICTS = 2**14


class Pattern(dict[str, bool]):
    """`pattern[text]`, or a call, says whether it matches.

    A history repeats its names and ids on every turn, and a look-up is far cheaper than a match.
    """

    def __init__(self, pattern: str) -> None:
        self._fullmatch = re.compile(pattern).fullmatch

    def __missing__(self, text: str) -> bool:
        if self._fullmatch(text) is None:
            return False
        if len(self) >= _MOST_VERDICTS:
            self.clear()
        if len(text) <= NAME_LENGTH:
            self[text] = True
        return True

    def __call__(self, text: str) -> bool:
        return self[text]


is_tool_name = Pattern(f"[{NAME_CHARACTERS}]{{1,{NAME_LENGTH}}}")
is_tool_id = Pattern(f"[{ID_CHARACTERS}]{{1,{NAME_LENGTH}}}")
is_document_name = re.compile(
    f"(?!.*  )[{DOCUMENT_CHARACTERS}]{{1,{DOCUMENT_NAME_LENGTH}}}"
).fullmatch


class Limits(NamedTuple):
    is_call_name: Pattern
    is_spec_name: Pattern
    is_tool_id: Pattern


CONVERSE_LIMITS = Limits(is_tool_name, is_tool_name, is_tool_id)


def can_be_cached(kind: str | None) -> bool:
    """Whether a cache point may follow a block of this kind. None is the start of the list."""
    return kind is not None and kind != "reasoningContent"
