"""What the commands print."""

import json
import sys
import time
from collections import Counter

from .._report import Repair
from .._request import exact_json
from .._request.values import Json, dig
from .files import Document, Unusable
from .saved import Saved

_SECONDS_BETWEEN_UPDATES = 0.2


def printable(value: object) -> str:
    """Names and ids come from files, and must not move a terminal's cursor or start a line."""
    text = str(value)
    return text if text.isprintable() else ascii(text)[1:-1]


def line_for(fault: Repair) -> str:
    return f"{fault.rule}  {printable(fault.path)}  {printable(fault.detail)}"


def json_for(fault: Repair) -> Json:
    return {"rule": fault.rule, "path": fault.path, "detail": fault.detail}


def note(text: str) -> None:
    print(f"bedrock-guard: {printable(text)}", file=sys.stderr)


def print_json(value: object) -> None:
    sys.stdout.buffer.write(exact_json.encoded(value, indent=2) + b"\n")


class Listing:
    """The faults of many requests, printed as they are found, and then their totals."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._counts = {"checked": 0, "faulty": 0, "skipped": 0, "missing": 0, "unreadable": 0}
        self._rejected: Counter[str] = Counter()
        self._faults: Counter[tuple[str, str]] = Counter()
        self._requests: Counter[tuple[str, str]] = Counter()
        self._next_update = 0.0 if sys.stderr.isatty() else float("inf")
        self._progress = ""
        if as_json:
            print('{"repairs": [', end="")

    def add(self, document: Document, saved: Saved | None, faults: tuple[Repair, ...]) -> None:
        counts, held = self._counts, dig(document.value, "input")
        if code := dig(document.value, "errorCode"):
            self._rejected[str(code)] += 1
        if saved:
            counts["checked"] += 1
        elif dig(held, "inputBodyS3Path") and dig(held, "inputBodyJson") is None:
            counts["missing"] += 1
        elif not code:
            counts["skipped"] += 1
        if saved and faults:
            counts["faulty"] += 1
            self._add_faults(document, saved, faults)
        if (now := time.monotonic()) >= self._next_update:
            self._next_update = now + _SECONDS_BETWEEN_UPDATES
            self._progress = f"{counts['checked']:,} checked, {counts['faulty']:,} with faults"
            print(f"\r{self._progress}", end="", file=sys.stderr, flush=True)

    def add_problem(self, document: Document, problem: Unusable) -> None:
        self._counts["unreadable"] += 1
        self._erase_progress()
        note(f"{document.place}: {problem}")

    def finish(self) -> int:
        """Prints the totals, and returns the exit status."""
        self._erase_progress()
        counts = self._counts
        is_unusable = counts["unreadable"] or not counts["checked"]
        status = 2 if is_unusable else 1 if counts["faulty"] else 0
        totals = [
            {"rule": rule, "model_id": model, "requests": n, "faults": self._faults[rule, model]}
            for (rule, model), n in sorted(self._requests.items(), key=lambda x: (-x[1], x[0]))
        ]
        if self._as_json:
            rest = {"clean": status == 0, **counts, "rejected": self._rejected, "totals": totals}
            print(f"\n], {json.dumps(rest)[1:]}")
        else:
            self._print_totals(totals)
        if counts["missing"]:
            note("to check large bodies too, add the folder that holds their _input.json.gz files")
        if not counts["checked"]:
            note("found no request to check")
        return status

    def _add_faults(self, document: Document, saved: Saved, faults: tuple[Repair, ...]) -> None:
        if sys.stdout.isatty():
            self._erase_progress()
        request_id, model_id = (x and str(x) for x in (saved.request_id, saved.model_id))
        for fault in faults:
            if self._as_json:
                where = {"file": document.file, "record": document.number, "request_id": request_id}
                record = json.dumps({**where, "model_id": model_id, **json_for(fault)})
                print(f"{',' if self._faults else ''}\n  {record}", end="")
            else:
                place = printable(f"{document.place}  {request_id or '-'}")
                print(f"{place}  {line_for(fault)}")
            self._faults[fault.rule, model_id or "-"] += 1
        self._requests.update({(fault.rule, model_id or "-") for fault in faults})

    def _erase_progress(self) -> None:
        if self._progress:
            print(f"\r{' ' * len(self._progress)}\r", end="", file=sys.stderr, flush=True)
            self._progress = ""

    def _print_totals(self, totals: list[Json]) -> None:
        if totals:
            print(f"\n{'requests':>8}  {'faults':>8}  {'rule':<21}  model")
        for rule, model, requests, faults in (row.values() for row in totals):
            print(f"{requests:>8}  {faults:>8}  {rule:<21}  {printable(model)}")
        summary = "{checked} checked, {faulty} with faults, {skipped} skipped"
        if self._counts["missing"]:
            summary += ", {missing} with a missing body"
        if self._counts["unreadable"]:
            summary += ", {unreadable} unreadable"
        print(summary.format_map(self._counts))
        if self._rejected:
            codes = ", ".join(f"{n} {printable(code)}" for code, n in self._rejected.most_common())
            print(f"{self._rejected.total()} rejected by Bedrock: {codes}")
