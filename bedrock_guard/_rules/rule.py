"""What a rule is."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from .._request.blocks import Block, Turn
from .._request.draft import Draft
from .._request.format import Timing
from .._request.scan import FLAGS
from .errors import Rejection

# What rejections have shown, as enums, numbers and small records. Never request content.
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
Fix = Callable[[Draft, Facts], Changes]


class Unrepairable(Exception):
    """No honest repair exists, so the whole request goes out as it is.

    Its arguments are the rule, a path, and why.
    """


class Scope(Enum):
    """Which later requests a fact is applied to."""

    MODEL = auto()
    CLIENT = auto()
    CONVERSATION = auto()
    ATTACHMENT = auto()  # the facts have a `fingerprint`


class Answer(NamedTuple):
    """One way to answer an error: run the rule with these facts."""

    facts: tuple[Hashable, ...] = ()
    scope: Scope = Scope.MODEL
    # For a conversation: how many of its messages a later request must share, if not all.
    shared_messages: int | None = None


# The answers to one wording, in the order to try them. A bare fact stands for Answer((fact,)).
Answers = Iterable[Answer | Hashable]
Reading = list[Answer | Hashable] | Callable[[Rejection], Answers]
Finder = Callable[[Rejection], Iterator[Answer]]
RUN = Answer()  # with no new fact


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    timing: Timing
    fix: Fix
    # Bedrock's words, where <n> is a number, <word> a word and ... anything.
    errors: Mapping[str, Reading]
    # Until an error has asked for it, the rule runs only if the scan raised one of these.
    flags: tuple[str, ...]
    # The facts to assume under "always", or None if only an error can supply them.
    assumes: tuple[Hashable, ...] | None
    # Whether AWS's API model forbids the fault, so that the caller's own request cannot work.
    is_forbidden: bool
    # Whether it drops reasoning for an error that the guard's own repairs may have caused.
    risks_reasoning: bool

    @property
    def fault(self) -> str:
        return self._manual[0]

    @property
    def remedy(self) -> str:
        return self._manual[2]

    @property
    def _manual(self) -> tuple[str, str, str]:
        paragraphs = (self.fix.__doc__ or "").split("\n\n")
        return "\n".join(" ".join(each.split()) for each in paragraphs).partition("\n")

    def answers(self, wording: str, rejection: Rejection) -> Iterable[Answer]:
        reading = self.errors[wording]
        for each in reading if isinstance(reading, list) else reading(rejection):
            yield each if isinstance(each, Answer) else Answer((each,))


def rule(
    name: str,
    timing: Timing,
    *,
    errors: Mapping[str, Reading] | list[str],
    flags: tuple[str, ...] = (),
    assumes: tuple[Hashable, ...] | None = (),
    is_forbidden: bool = False,
    risks_reasoning: bool = False,
) -> Callable[[Fix], Rule]:
    """Declare a rule. The function's docstring is its entry in the manual: fault, then repair."""
    if unknown := set(flags) - FLAGS:
        raise ValueError(f"rule {name} waits for flags that the scan never raises: {unknown}")
    if timing == "always" and not flags:
        raise ValueError(f"rule {name} runs on every request, so it needs flags")
    readings: Mapping[str, Reading]
    readings = errors if isinstance(errors, Mapping) else {wording: [RUN] for wording in errors}
    return lambda fix: Rule(
        name, timing, fix, readings, flags, assumes, is_forbidden, risks_reasoning
    )
