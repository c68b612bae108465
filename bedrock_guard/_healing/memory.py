"""What successful calls have shown about models, conversations and attachments.

It holds rule names, numbers and hashes, never content. Readers take no lock: what they iterate
over is replaced, never changed.
"""

import time
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple

from .._engine.plan import Hint, HoldBack, Run
from .._request.draft import Draft
from .._request.files import ATTACHMENTS
from .._request.identity import Fingerprint, digests, fingerprint, glimpse, size_in_fingerprint
from .._request.values import dig
from .._rules.rule import Scope
from .._shared import LOCK, Recent
from .._switch import CLEARERS
from .search import Lesson

# A lesson about a model reaches many callers, and one passing error can teach it. So it lasts only
# a moment at first. Once expired it is "on trial": if it is learned again, it lasts longer.
FIRST_SECONDS, GROWTH, MOST_SECONDS = 5, 4, 600
IDLE_SECONDS = 3600  # from when a conversation or an attachment was last seen
MAX_ENTRIES = 3 * 8192  # a conversation takes up to three
MAX_ENTRIES_TO_A_KEY = 256

clock = time.monotonic


class Model(NamedTuple):
    """What lessons are kept apart by."""

    endpoint: str
    model_id: str
    api: str  # what one operation refuses, another may take


class Entry(NamedTuple):
    """A lesson as it is kept. One with no hints only marks that a slower look-up may hit."""

    applies_to: Any  # what a request must match beyond the key, such as a caller or a fingerprint
    hints: frozenset[Hint]
    expires: float
    seconds: float = 0  # how long a lesson about a model was given

    @property
    def kept_until(self) -> float:
        """A lesson about a model is kept on trial for a while, in case it is learned again."""
        return self.expires + (MOST_SECONDS if self.seconds else 0)


# Each key is cheap to make from a request, or is made only if a cheaper one has entries. A
# glimpse is a hash of a little of one message, and a digest is a hash of whole messages.
#   model                           its lessons, and which other scopes have any
#   (model, ATTACHMENT, size)       attachments of one size
#   (model, glimpse)                the lengths of conversations whose first messages look alike
#   (model, glimpse, length, end)   that one of those also ends alike
#   (model, digest)                 one conversation's lessons
#   (model, "streams")              that a stream has opened with a rejection
_table: Recent[Hashable, tuple[Entry, ...]] = Recent(MAX_ENTRIES, len)
CLEARERS.append(_table.clear)


def is_empty() -> bool:
    return not _table


def knows(model: Model) -> bool:
    return bool(_table.get(model)) and any(_entries(model))


def recall(model: Model, caller: object, draft: Draft) -> tuple[set[Hint], list[Entry]]:
    """The hints that apply to this request, and the expired entries that it may disprove."""
    hints: set[Hint] = set()
    on_trial, betas, now = [], _betas(draft), clock()
    for entry in _entries(model):
        if entry.applies_to is Scope.CONVERSATION:
            hints.update(_recall_conversation(model, draft))
        elif entry.applies_to is Scope.ATTACHMENT:
            hints.update(_recall_attachments(model, draft))
        elif entry.applies_to in ((betas, None), (betas, caller)):
            if entry.expires > now:
                hints.update(entry.hints)
            else:
                on_trial.append(entry)
    overruled = {hint for hint in hints if isinstance(hint, Run) and HoldBack(hint.rule) in hints}
    return hints - overruled, on_trial


def learn(model: Model, caller: object, draft: Draft, lessons: Iterable[Lesson]) -> None:
    if "prompt-router/" in model.model_id:
        return  # it names a different model from call to call
    for _, hints, scope, shared_messages in lessons:
        if scope is Scope.ATTACHMENT:
            for hint in hints:
                assert isinstance(hint, Run)
                _keep_attachment(model, hint.fact.fingerprint, frozenset([hint]))
        elif scope is not Scope.CONVERSATION:
            _keep_briefly(model, (_betas(draft), caller if scope is Scope.CALLER else None), hints)
        elif draft.length:
            length = shared_messages or draft.length
            _keep_conversation(model, draft, length, next(digests(draft, [length])), hints)


def disprove(model: Model, on_trial: Entry) -> None:
    """The model has taken a request that this expired entry would have changed.

    Say that "no cache points" was learned twice, and so lasted 20 seconds. Now a request with cache
    points has succeeded. The next refusal is a new matter, and gets 5 seconds and not 80.
    """
    with LOCK:
        _table.put(model, tuple(entry for entry in _entries(model) if entry is not on_trial))


def note_rejection_in_a_stream(model: Model) -> None:
    _keep_while_in_use((model, "streams"))


def rejects_in_streams(model: Model) -> bool:
    return bool(_entries((model, "streams")))


def _recall_conversation(model: Model, draft: Draft) -> Iterator[Hint]:
    first = glimpse(draft, 0)
    lengths = sorted(
        length
        for length, *_ in _entries((model, first))
        if length <= draft.length and _entries((model, first, length, glimpse(draft, length - 1)))
    )
    for length, digest in zip(lengths, digests(draft, lengths), strict=False):
        for entry in _entries((model, digest)):
            _keep_conversation(model, draft, length, digest, entry.hints)
            yield from entry.hints


def _keep_conversation(
    model: Model, draft: Draft, length: int, digest: bytes, hints: frozenset[Hint]
) -> None:
    first = glimpse(draft, 0)
    _keep_while_in_use((model, digest), hints=hints)
    _keep_while_in_use((model, first, length, glimpse(draft, length - 1)))
    _keep_while_in_use((model, first), length)
    _keep_while_in_use(model, Scope.CONVERSATION)


def _recall_attachments(model: Model, draft: Draft) -> Iterator[Hint]:
    for _, block in draft.find(*ATTACHMENTS):
        for entry in _entries((model, Scope.ATTACHMENT, size_in_fingerprint(block))):
            if entry.applies_to == fingerprint(block):
                _keep_attachment(model, entry.applies_to, entry.hints)
                yield from entry.hints


def _keep_attachment(model: Model, mark: Fingerprint, hints: frozenset[Hint]) -> None:
    _keep_while_in_use((model, Scope.ATTACHMENT, mark.size), mark, hints)
    _keep_while_in_use(model, Scope.ATTACHMENT)


def _keep_briefly(model: Model, applies_to: object, hints: frozenset[Hint]) -> None:
    with LOCK:
        seconds: float = FIRST_SECONDS
        for old in _entries(model):
            if (old.applies_to, old.hints) == (applies_to, hints):
                if old.expires > clock():
                    return  # a call that ran beside this one has just learned it
                seconds = min(GROWTH * old.seconds, MOST_SECONDS)
        _put(model, Entry(applies_to, hints, clock() + seconds, seconds))


def _keep_while_in_use(
    key: Hashable, applies_to: Any = None, hints: frozenset[Hint] = frozenset()
) -> None:
    _put(key, Entry(applies_to, hints, clock() + IDLE_SECONDS))


def _put(key: Hashable, new: Entry) -> None:
    with LOCK:
        kept = [
            old
            for old in _entries(key)
            if (old.applies_to, old.hints) != (new.applies_to, new.hints)
        ]
        _table.put(key, (*kept, new)[-MAX_ENTRIES_TO_A_KEY:])


def _entries(key: Hashable) -> list[Entry]:
    now = clock()
    return [entry for entry in _table.get(key, ()) if entry.kept_until > now]


def _betas(draft: Draft) -> int:
    # A beta changes what a model takes, such as its limit on tokens.
    return hash(repr(dig(draft.request, *draft.native("anthropic_beta"))))
