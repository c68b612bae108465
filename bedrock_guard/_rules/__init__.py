"""The rules, one module to a subject."""

from . import (  # noqa: F401 (importing a module declares its rules)
    cache_points,
    media,
    pairing,
    reasoning,
    sampling,
    text,
    tool_layout,
    tool_specs,
    tool_values,
    turns,
)
from .rule import RULES

IN_ORDER = tuple(sorted(RULES.values(), key=lambda rule: rule.order))
