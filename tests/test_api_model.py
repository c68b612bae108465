"""Fails when the newest botocore's description of Bedrock departs from what the rules assume."""

import botocore.session
import pytest

from bedrock_guard._formats import converse
from bedrock_guard._request import files, limits

pytestmark = pytest.mark.newest


@pytest.fixture(scope="module")
def service():
    return botocore.session.Session().get_service_model("bedrock-runtime")


def test_patterns_and_limits(service):
    for shape, characters in (
        ("ToolName", limits.NAME_CHARACTERS),
        ("ToolUseId", limits.ID_CHARACTERS),
    ):
        found = service.shape_for(shape).metadata
        assert (found["pattern"], found["min"], found["max"]) == (
            f"[{characters}]+",
            1,
            limits.NAME_LENGTH,
        )
    name = service.shape_for("DocumentBlock").members["name"].metadata
    assert (name["min"], name["max"], name.get("pattern")) == (1, limits.DOCUMENT_NAME_LENGTH, None)
    assert tuple(service.shape_for("ImageFormat").enum) == files.IMAGE_FORMATS


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (
            "ContentBlock",
            "text image document video audio toolUse toolResult guardContent cachePoint "
            "reasoningContent citationsContent searchResult toolAddition toolRemoval",
        ),
        ("ToolResultContentBlock", "json text image document video searchResult"),
        ("SystemContentBlock", "text guardContent cachePoint"),
        ("ReasoningContentBlock", "reasoningText redactedContent"),
        ("Tool", "toolSpec systemTool cachePoint"),
        ("ToolChoice", "auto any tool"),
        ("Message", "role content"),
        ("ConversationRole", "user assistant system"),
        ("ToolUseType", "server_tool_use"),
        ("CacheTTL", "5m 1h"),
    ],
)
def test_kinds(shape, expected, service):
    found = service.shape_for(shape)
    assert set(getattr(found, "members", None) or found.enum) == set(expected.split())


def test_required_fields(service):
    members = {**service.shape_for("ContentBlock").members, **service.shape_for("Tool").members}
    for kind, required in converse.REQUIRED_FIELDS.items():
        assert required <= set(members[kind].required_members)


def test_the_protocol_that_a_resend_is_written_in(service):
    assert service.protocol == service.resolved_protocol == "rest-json"
    assert not service.operation_model("Converse").request_compression
