"""What Bedrock's API allows. Not read from botocore: old releases hold obsolete patterns."""

import re
from enum import Enum, auto

NAME_LENGTH = 64
NAME_CHARACTERS = "a-zA-Z0-9_-"
ID_CHARACTERS = "a-zA-Z0-9_.:-"
DOCUMENT_NAME_LENGTH = 200

is_tool_name = re.compile(f"[{NAME_CHARACTERS}]{{1,{NAME_LENGTH}}}").fullmatch
is_tool_id = re.compile(f"[{ID_CHARACTERS}]{{1,{NAME_LENGTH}}}").fullmatch


class Shape(Enum):
    """Shapes that Converse refuses and that another format may take."""

    WHITESPACE = auto()  # in a text block beside other content, or in the system prompt
    EMPTY_RESULT = auto()  # that is not an error
    EMPTY_FINAL_REPLY = auto()
    EMPTY_TOOL_LIST = auto()
    EMPTY_DESCRIPTION = auto()
    CACHE_POINT_IN_RESULT = auto()


def can_be_cached(kind: str | None) -> bool:
    """Whether a cache point may follow a block of this kind. None is the start of the list."""
    return kind is not None and kind != "reasoningContent"
