"""The rules, one module to a subject, and the order in which they run."""

from . import (
    attachment_limits,
    cache_points,
    extra_fields,
    labels,
    overflow,
    pairing,
    reasoning,
    refused_attachments,
    sampling,
    schemas,
    stored_values,
    text,
    thinking,
    tool_layout,
    tool_names,
    tool_specs,
    tool_values,
    turns,
)

# Where several rules answer one error, they are also tried in this order.
IN_ORDER = (
    # The general rules. First make every block readable.
    stored_values.null_field,
    extra_fields.extra_field,
    stored_values.missing_field,
    stored_values.json_value,
    stored_values.blob,
    # The two lists, as what is declared decides what the history may hold.
    text.blank_system,
    tool_specs.tool_spec,
    tool_names.tool_spec_name,
    # Blocks, which can leave a turn empty.
    tool_values.result_json,
    pairing.misplaced_block,
    pairing.missing_tool_config,
    text.blank_text,
    text.empty_tool_result,
    labels.document_without_text,
    turns.empty_message,
    # Pairing. Gathering comes first, or real results would be replaced.
    pairing.split_results,
    pairing.duplicate_tool_id,
    pairing.unanswered_call,
    pairing.orphan_result,
    # The values in the calls that are left.
    tool_names.tool_name,
    tool_values.tool_use_id,
    tool_values.tool_input,
    turns.leading_assistant,
    labels.document_name,
    labels.image_format,
    cache_points.cache_point,  # last, as the others strand cache points
    # The model-specific rules. After each one that acts, the general rules run again.
    turns.system_role,
    reasoning.unsupported_reasoning,
    reasoning.unsigned_reasoning,
    reasoning.stale_reasoning,
    # Attachments: losing nothing comes before a marker, and nothing is scaled only to be dropped.
    refused_attachments.document_format,
    refused_attachments.unsupported_media,
    refused_attachments.refused_attachment,
    refused_attachments.refused_upload,
    attachment_limits.attachment_count,
    attachment_limits.image_size,
    overflow.context_overflow,
    # Values inside tool blocks.
    tool_values.result_status,
    tool_layout.result_image,
    tool_values.narrow_tool_use_id,
    tool_values.empty_key,
    text.lone_surrogate,
    # Layout. Four of these answer the prefill error, the likeliest first.
    turns.trailing_assistant,
    tool_layout.text_after_call,
    reasoning.reasoning_only_turn,
    reasoning.reasoning_first,
    tool_layout.results_first,
    tool_layout.content_beside_result,
    tool_layout.text_beside_call,
    tool_values.result_parts,
    turns.alternating_roles,
    turns.prefill_whitespace,
    cache_points.unsupported_cache,
    cache_points.cache_limits,
    # Settings. Thinking comes first, as the others depend on it.
    thinking.thinking_type,
    thinking.thinking_missing,
    sampling.sampling,
    sampling.max_tokens,
    schemas.schema_root_union,
    tool_specs.forced_tool_choice,
    sampling.stop_sequences,
    schemas.strict_tools,
)
RULES = {rule.name: rule for rule in IN_ORDER}
if len(RULES) < len(IN_ORDER):
    raise ValueError("two rules have one name")

# These faults are in a request's settings or at its end, so the next turn may not have them.
PASSING = (
    *(turns.system_role, turns.trailing_assistant, turns.prefill_whitespace),
    *(cache_points.cache_point, cache_points.unsupported_cache, cache_points.cache_limits),
    *(thinking.thinking_type, thinking.thinking_missing, sampling.sampling, sampling.max_tokens),
    *(sampling.stop_sequences, tool_specs.forced_tool_choice),
)
