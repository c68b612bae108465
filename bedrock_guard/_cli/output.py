"""What the commands print."""

import json
import sys
import time
from collections import Counter
from dataclasses import asdict
from typing import Any

from .._engine import Repair
from .._request import exact_json
from .files import Unusable
from .saved import Saved

_SECONDS_BETWEEN_UPDATES = 0.2


def printable(value: object) -> str:
    """Names and ids come from files, and must not move a terminal's cursor or start a line."""
    text = str(value)
    return text if text.isprintable() else ascii(text)[1:-1]


def line_for(fault: Repair) -> str:
    return f"{fault.rule}  {printable(fault.path)}  {fault.detail}"


def note(text: str) -> None:
    print(f"bedrock-guard: {printable(text)}", file=sys.stderr)


def print_json(value: object) -> None:
    text = exact_json.dumps(value, ensure_ascii=False, indent=2)
    # Half a surrogate pair has no UTF-8 form; this writes it as its JSON escape.
    sys.stdout.buffer.write(f"{text}\n".encode(errors="backslashreplace"))


class Listing:
    """The faults of many requests, printed as they are found, and then their totals."""

    def __init__(self, as_json: bool) -> None:
        self.checked = self.faulty = self.skipped = self.unreadable = 0
        self._as_json = as_json
        self._faults: Counter[tuple[str, str]] = Counter()
        self._requests: Counter[tuple[str, str]] = Counter()
        self._separator = ""
        self._next_update = 0.0 if sys.stderr.isatty() else float("inf")
        self._progress = ""

    def __enter__(self) -> "Listing":
        if self._as_json:
            print('{"repairs": [', end="")
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._erase_progress()
        if kind is None:
            self._print_json_totals() if self._as_json else self._print_totals()

    def add(
        self, name: str, number: int | None, saved: Saved | None, faults: tuple[Repair, ...]
    ) -> None:
        self.skipped += saved is None
        self.checked += saved is not None
        if saved and faults:
            self.faulty += 1
            model = str(saved.model_id or "-")
            self._faults.update((fault.rule, model) for fault in faults)
            self._requests.update({(fault.rule, model) for fault in faults})
            self._print_faults(name, number, saved, faults)
        if (now := time.monotonic()) >= self._next_update:
            self._next_update = now + _SECONDS_BETWEEN_UPDATES
            self._progress = f"{self.checked + self.skipped:,} read, {self.faulty:,} with faults"
            print(f"\r{self._progress}", end="", file=sys.stderr, flush=True)

    def add_problem(self, name: str, number: int | None, problem: Unusable) -> None:
        self.unreadable += 1
        self._erase_progress()
        note(f"{_place(name, number)}: {problem}")

    def _print_faults(
        self, name: str, number: int | None, saved: Saved, faults: tuple[Repair, ...]
    ) -> None:
        if self._progress and sys.stdout.isatty():
            self._erase_progress()
        request_id, model_id = (x and str(x) for x in (saved.request_id, saved.model_id))
        for fault in faults:
            if self._as_json:
                where = {"file": name, "record": number, "request_id": request_id}
                record = json.dumps({**where, "model_id": model_id, **asdict(fault)})
                print(f"{self._separator}\n  {record}", end="")
                self._separator = ","
            else:
                where_ = f"{printable(_place(name, number))}  {printable(request_id or '-')}"
                print(f"{where_}  {line_for(fault)}")

    def _erase_progress(self) -> None:
        if self._progress:
            print(f"\r{' ' * len(self._progress)}\r", end="", file=sys.stderr, flush=True)
            self._progress = ""

    def _totals(self) -> list[dict[str, Any]]:
        ranked = sorted(self._requests.items(), key=lambda item: (-item[1], item[0]))
        return [
            {"rule": key[0], "model_id": key[1], "requests": count, "faults": self._faults[key]}
            for key, count in ranked
        ]

    def _print_json_totals(self) -> None:
        counts = {
            name: getattr(self, name) for name in ("checked", "faulty", "skipped", "unreadable")
        }
        rest = {"clean": not (self.faulty or self.unreadable), **counts, "totals": self._totals()}
        print(f"\n], {json.dumps(rest)[1:]}")

    def _print_totals(self) -> None:
        if self.faulty:
            print(f"\n{'requests':>8}  {'faults':>8}  {'rule':<21}  model")
        for rule, model, requests, faults in (row.values() for row in self._totals()):
            print(f"{requests:>8}  {faults:>8}  {rule:<21}  {printable(model)}")
        unreadable = f", {self.unreadable} unreadable" if self.unreadable else ""
        print(
            f"{self.checked} checked, {self.faulty} with faults, {self.skipped} skipped{unreadable}"
        )


def _place(name: str, number: int | None) -> str:
    return name if number is None else f"{name}:{number}"
