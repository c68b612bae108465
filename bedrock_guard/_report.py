"""The two records that users get."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Repair:
    """One change: its rule, its path in the caller's request, and what was done."""

    rule: str
    path: str
    detail: str
    # Whether it is in the last assistant message or after it, and so is sent for the first time.
    is_new: bool = field(default=False, compare=False)


@dataclass(frozen=True, slots=True)
class Report:
    """What `on_repair` gets for a call that needed repairs."""

    operation: str
    model_id: str
    repairs: tuple[Repair, ...]
    applied: bool
    succeeded: bool = False
    sends: int = 0
    request_id: str | None = None
    metadata: Mapping[str, str] = field(default_factory=dict, hash=False)
