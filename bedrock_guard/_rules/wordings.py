"""Errors that have several causes, and so belong to rules in several modules."""

PREFILL = "This model does not support assistant message prefill"
NO_RESULT_AFTER_CALL = "`tool_use` ids were found without `tool_result` blocks immediately after"
USER_REASONING = "User messages cannot contain reasoning content"
