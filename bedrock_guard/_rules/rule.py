"""What a rule is. The rules take from here all the names in their own signatures."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto
from typing import Any, Literal, NamedTuple

from .._request.blocks import Block, Turn
from .._request.draft import Draft as Draft
from .._request.draft import Found as Found
from .._request.format import Format
from .errors import Rejection as Rejection

Timing = Literal["always", "on-rejection", "off"]
# A fact is what a rejection has shown one rule: a wording, a number or a small record. It is never
# request content.
Facts = frozenset[Any]
# A place in the caller's request: a block, a turn, or a path.
Where = Block | Turn | str


class NotRepaired(NamedTuple):
    """A fault that a rule found and left as it is."""

    where: Where
    detail: str
    is_listed: bool = False  # among the repairs, because a guarded client would make it


# For each change, where it was made and what was done. Never request content.
Changes = Iterable[tuple[Where, str] | NotRepaired]


def drop_each(found: Iterable[Found], detail: str) -> Changes:
    for turn, block in found:
        turn.replace(block)
        yield block, detail


class Unrepairable(Exception):
    """No honest repair exists, so the whole request goes out as it is.

    Its arguments are the rule, a path, and why.
    """


class Scope(Enum):
    """Which later requests a fact is applied to."""

    MODEL = auto()
    CALLER = auto()  # clients with the same credentials
    CONVERSATION = auto()
    ATTACHMENT = auto()  # the facts have a `fingerprint`


class Answer(NamedTuple):
    """One way to answer an error: run the rule with these facts."""

    facts: tuple[Hashable, ...] = ()
    scope: Scope = Scope.MODEL
    # For a conversation: how many of its messages a later request must share, if not all.
    shared_messages: int | None = None


# The fact that plain-form gives to the rules which it is made of: do all that loses nothing.
PLAIN = "the plain form"
RUN = Answer()  # with no new fact
# The answers to one wording, in the order to try them. A bare fact stands for Answer((fact,)).
Answers = Iterable[Answer | Hashable]
# What a rule lists for a wording: its answers, or a function that reads them from the rejection.
Reading = list[Answer | Hashable] | Callable[[Rejection], Answers]


@dataclass(eq=False)
class Rule:
    """As a decorator, it declares a rule. The function's docstring is its entry in the manual."""

    name: str
    timing: Timing
    _: KW_ONLY
    # Bedrock's words, where <n> is a number, <word> a word and ... anything. In a list, the
    # wording that matched is the fact. A dict gives the answers to each wording.
    errors: Mapping[str, Reading] | list[str]
    # The facts to take under "always", or None if only an error can supply them. A general rule
    # assumes nothing of an Anthropic body, as Claude's own API takes more.
    assumes: tuple[Hashable, ...] | None = ()
    # To save time, a general rule for rare kinds of block is passed over if none of them is open.
    kinds: tuple[str, ...] = ()
    only: Literal["converse", "anthropic"] | None = None  # the one format that it applies to
    anthropic_timing: Timing | None = None  # when it runs on an Anthropic body, if that differs
    # AWS's API model forbids the fault, so the caller's own request cannot work.
    is_forbidden: bool = False
    # It drops reasoning for an error that the guard's repairs may have caused.
    risks_reasoning: bool = False

    def __call__(self, fix: Callable[[Draft, Facts], Changes]) -> "Rule":
        self.fix = fix
        DECLARED.append(self)
        return self

    @property
    def is_general(self) -> bool:
        return self.timing == "always"

    def timing_in(self, format: Format) -> Timing | None:
        """When it runs by default, or None if it does not apply to this format."""
        if format.is_anthropic:
            return None if self.only == "converse" else self.anthropic_timing or self.timing
        return None if self.only == "anthropic" else self.timing

    @property
    def manual(self) -> list[str]:
        """The fault, and then the repair."""
        return [" ".join(each.split()) for each in (self.fix.__doc__ or "").split("\n\n")]

    def answers(self, wording: str, rejection: Rejection) -> Iterable[Answer]:
        reading: Reading = [wording] if isinstance(self.errors, list) else self.errors[wording]
        for each in reading if isinstance(reading, list) else reading(rejection):
            yield each if isinstance(each, Answer) else Answer((each,))


DECLARED: list[Rule] = []
