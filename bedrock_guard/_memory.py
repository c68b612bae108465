"""What successful calls have shown about models, conversations and attachments.

It holds rule names, numbers and hashes, never content. Readers take no lock: what they iterate
over is replaced, never changed.
"""

import time
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ._healing import Cure
from ._plan import Fact, held_back_by
from ._recent import LOCK, Recent
from ._request.blocks import ATTACHMENTS
from ._request.draft import Draft
from ._request.identity import (
    Prefix,
    fingerprint,
    glimpse,
    prefix_of,
    size_in_fingerprint,
    starts_with,
)
from ._request.values import dig
from ._rules.rule import Scope

MODEL_SECONDS = 600  # from when it was learned
IDLE_SECONDS = 3600  # from when a conversation or an attachment was last seen
MAX_MODELS = 1024
MAX_CONVERSATIONS = MAX_ATTACHMENTS = 4096
MAX_FACTS_TO_A_KEY = 256


class Model(NamedTuple):
    endpoint: str
    model_id: str
    api: str  # what one operation refuses, another may take


@dataclass(eq=False)
class _Entry:
    """Facts, and what a request must match for them to apply."""

    subject: Any
    facts: frozenset[Fact]
    expires: float


class _Shelf:
    """Entries under keys that are cheap to make, within a bound on the entries in all."""

    def __init__(self, capacity: int) -> None:
        self._entries: Recent[Hashable, tuple[_Entry, ...]] = Recent(capacity, len)
        self.get, self.clear = self._entries.get, self._entries.clear

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, key: Hashable, new: _Entry, now: float) -> None:
        with LOCK:
            kept = [
                old
                for old in self.get(key, ())
                if old.expires > now and (old.subject, old.facts) != (new.subject, new.facts)
            ]
            kept.sort(key=lambda old: old.expires)
            self._entries.put(key, (*kept[1 - MAX_FACTS_TO_A_KEY :], new))

    def keep(self, key: Hashable, entry: _Entry, now: float) -> None:
        with LOCK:
            entry.expires = now + IDLE_SECONDS
            self._entries.put(key, self.get(key) or (entry,))


class Memory:
    def __init__(self, clock: Callable[[], float] = lambda: time.monotonic()) -> None:
        self._clock = clock
        self.has_facts = False  # spares most processes even a look-up
        # For each model, when the last of all that is known about it expires.
        self._known: Recent[Model, float] = Recent(MAX_MODELS)
        self._models = _Shelf(4 * MAX_MODELS)
        self._conversations = _Shelf(MAX_CONVERSATIONS)  # by a glimpse of the first message
        self._attachments = _Shelf(MAX_ATTACHMENTS)  # by size

    def knows(self, model: tuple[str, str, str]) -> bool:
        expires = self._known.get(model)  # type: ignore[call-overload]
        return expires is not None and expires > self._clock()

    def recall(self, model: Model, client: object, draft: Draft) -> set[Fact]:
        now = self._clock()
        facts: set[Fact] = set()
        if entries := self._models.get(model):
            betas = _betas(draft)
            for entry in entries:
                if entry.expires > now and entry.subject in ((betas, None), (betas, client)):
                    facts |= entry.facts
        used = list(self._continued(self._conversations, model, draft, now))
        for _, block in draft.find(*ATTACHMENTS) if len(self._attachments) else ():
            key = (model, size_in_fingerprint(block))
            for entry in self._attachments.get(key, ()):
                if entry.expires > now and entry.subject == fingerprint(block):
                    self._attachments.keep(key, entry, now)
                    used.append(entry)
        if not used:
            return facts
        self._extend(model, now + IDLE_SECONDS)
        facts.update(*(entry.facts for entry in used))
        held_back = held_back_by(facts)
        return {fact for fact in facts if fact.rule not in held_back}

    def learn(self, model: Model, client: object, draft: Draft, cures: Iterable[Cure]) -> None:
        if "prompt-router/" in model.model_id:
            return  # it names a different model from call to call
        now = self._clock()
        for _, facts, scope, shared_messages in cures:
            is_general = scope in (Scope.MODEL, Scope.CLIENT)
            expires = now + (MODEL_SECONDS if is_general else IDLE_SECONDS)
            if is_general:
                subject = (_betas(draft), client if scope is Scope.CLIENT else None)
                self._models.add(model, _Entry(subject, facts, expires), now)
            elif scope is Scope.ATTACHMENT:
                for fact in facts:
                    mark = fact.value.fingerprint  # type: ignore[attr-defined]
                    entry = _Entry(mark, frozenset([fact]), expires)
                    self._attachments.add((model, mark.size), entry, now)
            elif draft.length:
                entry = _Entry(prefix_of(draft, shared_messages or draft.length), facts, expires)
                self._conversations.add((model, glimpse(draft, 0)), entry, now)
            self._extend(model, expires)

    def forget(self) -> None:
        for shelf in (self._models, self._conversations, self._attachments):
            shelf.clear()
        self._known.clear()
        self.has_facts = False

    def _continued(self, shelf: _Shelf, model: Model, draft: Draft, now: float) -> Iterable[_Entry]:
        key = (model, glimpse(draft, 0)) if len(shelf) else None
        glimpses: dict[int, int] = {}
        matches: dict[Prefix, bool] = {}
        for entry in shelf.get(key, ()):
            prefix: Prefix = entry.subject
            if entry.expires <= now or prefix.messages > draft.length:
                continue
            if prefix.messages not in glimpses:
                glimpses[prefix.messages] = glimpse(draft, prefix.messages - 1)
            if glimpses[prefix.messages] == prefix.glimpse:
                if prefix not in matches:
                    matches[prefix] = starts_with(draft, prefix)
                if matches[prefix]:
                    shelf.keep(key, entry, now)
                    yield entry

    def _extend(self, model: Model, expires: float) -> None:
        with LOCK:
            self.has_facts = True
            self._known.put(model, max(expires, self._known.get(model, expires)))


def _betas(draft: Draft) -> int:
    # A beta changes what a model takes, such as its limit on tokens.
    return hash(repr(dig(draft.request, *draft.native("anthropic_beta"))))


MEMORY = Memory()
