"""What a rule is."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from .._request.blocks import Turn
from .._request.draft import Draft

Timing = Literal["always", "on-rejection", "off"]

# What rejections have shown about a model, in a rule's own words. Never request content.
Facts = Collection[str]
# For each change: its path in the caller's request, and what was done. Never request content.
Changes = Iterator[tuple[str, str]]
Fix = Callable[[Draft, list[Turn], Facts], Changes]
# The facts that an error teaches: one, in which {} is the error's <n>, or those read off the
# rejected request.
Teaching = str | Callable[[Draft], Iterable[str]]

RULES: dict[str, "Rule"] = {}


class Hopeless(Exception):
    """No honest repair exists, so the whole request goes out as it is."""


@dataclass(frozen=True)
class Rule:
    name: str
    order: int
    timing: Timing
    fix: Fix
    # Bedrock's words, where <n> is a number and ... is anything.
    errors: Mapping[str, Teaching]
    # `fix` gets the turns that the survey marked with one of these signs, and runs only if it did.
    suspects: tuple[str, ...]
    # Otherwise it gets at least every turn that holds one of these block kinds.
    holding: tuple[str, ...]
    # The facts to assume under "always", or None if only an error can supply them.
    assumes: tuple[str, ...] | None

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

    def taught_by(self, error: str, rejected: Draft) -> Iterator[tuple[str, tuple[str, ...]]]:
        """Each of this rule's wordings that the error matches, with the facts that it teaches."""
        for wording, teaching in self.errors.items():
            if match := find_wording(wording, error):
                if isinstance(teaching, str):
                    yield wording, (teaching.format(*match.groups()),)
                else:
                    yield wording, tuple(teaching(rejected))


def rule(
    name: str,
    *,
    order: int,
    timing: Timing,
    errors: Mapping[str, Teaching] | list[str],
    suspects: tuple[str, ...] = (),
    holding: tuple[str, ...] = (),
    assumes: tuple[str, ...] | None = (),
) -> Callable[[Fix], Fix]:
    """Declare a rule. The function's docstring is its entry in the manual: fault, then repair."""

    def declare(fix: Fix) -> Fix:
        teachings = errors if isinstance(errors, Mapping) else dict.fromkeys(errors, "")
        RULES[name] = Rule(name, order, timing, fix, teachings, suspects, holding, assumes)
        return fix

    return declare


def find_wording(wording: str, error: str) -> re.Match[str] | None:
    pattern = (
        re.escape(_plain(wording)).replace("<n>", r"(\d{1,9})").replace(r"\.\.\.", ".{0,400}?")
    )
    return re.search(pattern, _plain(error))


def _plain(text: str) -> str:
    # Quoting, case and line breaks vary with the back end, and with how an error was copied.
    return " ".join(re.sub("[`'\"\\\\\u2019]", "", text).lower().split())
