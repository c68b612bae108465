"""How a request is written: as Converse's arguments, or as an Anthropic body."""

from abc import ABC, abstractmethod
from typing import Any

from .blocks import Turn
from .limits import Limits
from .values import Json


class Format(ABC):
    # Claude's own API takes more than Converse does, and reads adjacent messages of one role as
    # one turn. There, a cache point is a key on a block.
    is_anthropic: bool
    limits: Limits

    @abstractmethod
    def scan(self, request: Json, deep: bool) -> tuple[Any, set[int]]:
        """A read-only view of the messages in Converse's shape, and which are in doubt."""

    @abstractmethod
    def read_message(self, message: Any, index: int) -> Turn: ...

    @abstractmethod
    def write_message(self, turn: Turn) -> Json:
        """The turn's source, if nothing in it has changed."""

    @abstractmethod
    def read_list(self, request: Json, index: int) -> Turn:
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
