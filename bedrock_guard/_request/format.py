"""What the rules need to know about the format that a request is written in."""

from abc import ABC, abstractmethod
from typing import Any, Literal

from .blocks import Turn
from .limits import Limits, Shape
from .values import Json, Keys

# The positions of the two lists that a model reads ahead of the messages.
TOOLS, SYSTEM = -2, -1

# Under each flag, the positions of the turns that are worth a look.
Flags = dict[str, list[float]]

Timing = Literal["always", "on-rejection", "off"]


class Format(ABC):
    # Whether boto3 passes it on as bytes, so that reading it costs more than the call.
    is_opaque: bool
    # What it takes until an error says otherwise.
    accepts: frozenset[Shape]
    limits: Limits
    # Whether adjacent messages of one role count as one turn when calls and results are paired.
    joins_neighbours: bool
    # Whether a cache point is a key on a block. Then a misplaced one can move to an earlier block.
    marks_cache_on_blocks: bool
    # Whether system messages at the start of the history belong in the system prompt.
    lifts_system_messages: bool
    # Where the model's own fields, such as `thinking`, stand in a request.
    native: Keys

    @abstractmethod
    def timing(self, rule: str, usual: Timing) -> Timing | None:
        """When a rule runs by default, or None if it does not apply to this format."""

    @abstractmethod
    def scan(self, request: Json, deep: bool) -> tuple[Any, Flags]:
        """A read-only view of the messages in Converse's shape, and the scan's flags."""

    @abstractmethod
    def read_message(self, message: Any, index: int) -> Turn: ...

    @abstractmethod
    def write_message(self, turn: Turn) -> Json:
        """The turn's source, if nothing in it has changed."""

    @abstractmethod
    def read_list(self, request: Json, position: int) -> Turn:
        """The tools or the system prompt."""

    @abstractmethod
    def write_list(self, request: Json, turn: Turn) -> Json:
        """The request with this list, or the same request if the list has not changed."""

    @abstractmethod
    def preamble(self, request: Json) -> tuple[Any, Any]:
        """The caller's own tools and system prompt."""

    @abstractmethod
    def without_cache_points(self, content: Any) -> list[Any]:
        """The caller's own blocks, less the marks that frameworks move on every turn."""
