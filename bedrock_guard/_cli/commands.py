"""check, fix and rules."""

import os
from argparse import Namespace
from itertools import chain
from typing import NamedTuple

from .._engine.plan import Timings, plan_for, timings_in_variable
from .._engine.run import Outcome
from .._formats.converse import CONVERSE
from .._offline import examine
from .._report import Repair
from .._rules.order import RULES
from .._switch import RULES_VARIABLE
from .files import Document, Unusable, documents
from .folders import all_documents
from .output import Listing, json_for, line_for, note, print_json
from .saved import Saved, is_record, request_in
from .validator import refusals


class Finding(NamedTuple):
    outcome: Outcome
    refusals: tuple[Repair, ...]
    advice: str | None

    @property
    def faults(self) -> tuple[Repair, ...]:
        return self.outcome.repairs() + self.outcome.faults_left(listed=False) + self.refusals


def check(options: Namespace) -> int:
    timings = _timings()
    found = all_documents(options.files)
    if first := next(found, None):
        if options.files == [first.file] and _is_one_request(first):
            return _check_one(first, options)
        found = chain([first], found)
    listing = Listing(options.json)
    for document in found:
        try:
            saved = request_in(document.value)
        except Unusable as problem:
            listing.add_problem(document, problem)
            continue
        faults = _examine(saved, timings, options.error).faults if saved else ()
        listing.add(document, saved, faults)
    return listing.finish()


def _check_one(document: Document, options: Namespace) -> int:
    _, finding = _examine_one(document, options.error)
    faults = finding.faults
    if options.json:
        print_json({"clean": not faults, "repairs": list(map(json_for, faults))})
    else:
        print("\n".join(map(line_for, faults)) or ("no fault found" if options.error else "clean"))
    return 1 if faults else 0


def fix(options: Namespace) -> int:
    document = next(documents(options.file), None)
    if not (document and _is_one_request(document)):
        raise Unusable(f"{options.file}: fix takes one request, not a log or several requests")
    saved, finding = _examine_one(document, options.error)
    print_json(saved.as_saved(finding.outcome.request))
    for fault in finding.outcome.faults_left(listed=True) + finding.refusals:
        note(line_for(fault))
    return 0


def rules(options: Namespace) -> int:
    timings = dict(_timings())
    for rule in RULES.values():
        only = f" ({rule.only.title()} only)" if rule.only else ""
        print(f"{rule.name:<23}{timings.get(rule.name, rule.timing):<14}{rule.manual[0]}{only}")
    return 0


def _timings() -> Timings:
    return timings_in_variable(os.environ.get(RULES_VARIABLE, ""))


def _is_one_request(document: Document) -> bool:
    return document.number is None and not is_record(document.value)


def _examine_one(document: Document, error: str | None) -> tuple[Saved, Finding]:
    try:
        saved = request_in(document.value)
    except Unusable as problem:
        raise Unusable(f"{document.file}: {problem}") from None
    assert saved  # only a record can be without one
    finding = _examine(saved, _timings(), error)
    if finding.advice:
        note(finding.advice)
    return saved, finding


def _examine(saved: Saved, timings: Timings, error: str | None) -> Finding:
    outcome, unhealed = examine(saved.request, plan_for(saved.format, timings, True), error or None)
    is_unanswered = unhealed and (unhealed.rule_off or not outcome.repairs())
    advice = f"about that error: {unhealed.in_words}" if unhealed and is_unanswered else None
    # What the guard has already named, botocore need not name again.
    asks_botocore = saved.format is CONVERSE and not outcome.faults_left(listed=False)
    refused = tuple(refusals(outcome.request, saved.is_logged)) if asks_botocore else ()
    return Finding(outcome, refused, advice)
