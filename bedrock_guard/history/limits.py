"""What Bedrock's API allows. Not read from botocore: old releases hold obsolete patterns."""

import re

NAME_LENGTH = 64
NAME_CHARACTERS = "a-zA-Z0-9_-"
ID_CHARACTERS = "a-zA-Z0-9_.:-"
DOCUMENT_NAME_LENGTH = 200
IMAGE_FORMATS = ("png", "jpeg", "gif", "webp")

is_tool_name = re.compile(f"[{NAME_CHARACTERS}]{{1,{NAME_LENGTH}}}").fullmatch
is_tool_id = re.compile(f"[{ID_CHARACTERS}]{{1,{NAME_LENGTH}}}").fullmatch
