"""The order of the modules. Within one, rules run in the order in which they are written.

The general rules run first, and then the model-specific ones. Where several rules answer one
error, they are tried in the same order.
"""

from . import (
    attachment_limits,
    blanks,
    cache_points,
    extra_fields,
    labels,
    layout,
    misplaced,
    mixed_results,
    overflow,
    pairing,
    plain_form,
    reasoning,
    refused_attachments,
    schemas,
    settings,
    stored_values,
    streams,
    system_messages,
    tool_values,
    tools,
)
from .rule import DECLARED

_MODULES = (
    # First make every block readable, and settle which tools there are.
    extra_fields,
    stored_values,
    tools,
    # Then drop and move blocks, clear away the turns that this leaves empty, and pair what is left.
    misplaced,
    blanks,
    pairing,
    mixed_results,
    system_messages,  # once it is settled which turns there are
    reasoning,
    # Losing nothing comes before a marker, and no image is shrunk only to be dropped.
    refused_attachments,
    attachment_limits,
    overflow,
    tool_values,
    layout,
    labels,
    cache_points,  # after the others, which strand cache points
    settings,
    schemas,
    streams,
    plain_form,
)
_ORDER = [module.__name__ for module in _MODULES]
RULES = {
    rule.name: rule
    for rule in sorted(
        DECLARED, key=lambda rule: (not rule.is_general, _ORDER.index(rule.fix.__module__))
    )
}
if len(RULES) < len(DECLARED):
    raise ValueError("two rules have one name")
