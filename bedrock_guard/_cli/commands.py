"""check, fix and rules."""

import sys
from argparse import Namespace
from dataclasses import asdict

from .._engine import Outcome, Repair, best_answer, mend
from .._plan import plan_for
from .._rules import IN_ORDER
from .._settings import RULES_VARIABLE, rules_from_environment
from . import files


def check(options: Namespace) -> int:
    outcome, _ = _examine(options)
    faults = outcome.repairs + outcome.left_to_fail
    if options.json:
        files.write({"clean": not faults, "repairs": [asdict(fault) for fault in faults]})
    else:
        print("\n".join(map(_line, faults)) or ("no fault found" if options.error else "clean"))
    return 1 if faults else 0


def fix(options: Namespace) -> int:
    outcome, is_bare_list = _examine(options)
    files.write(outcome.request["messages"] if is_bare_list else outcome.request)
    unaliased = [repair for repair in outcome.repairs if repair.rule == "tool-spec-name"]
    for fault in (*unaliased, *outcome.left_to_fail):
        _note(_line(fault))
    return 0


def rules(options: Namespace) -> int:
    timings = plan_for(rules_from_environment()).timings
    for rule in IN_ORDER:
        print(f"{rule.name:<23}{timings[rule.name]:<14}{rule.fault}")
    return 0


def _examine(options: Namespace) -> tuple[Outcome, bool]:
    request, is_bare_list = files.read(options.file)
    timings = rules_from_environment()
    if is_bare_list:  # it says nothing about tools
        timings["missing-tool-config"] = "off"
    plan = plan_for(timings)
    outcome = mend(request, plan)
    if options.error:
        answer = best_answer(request, plan, outcome, options.error)
        if answer and answer.is_allowed:
            outcome = answer.outcome
        elif answer:
            name = answer.rule.name
            _note(
                f"{name} answers that error, but is off: set {RULES_VARIABLE}={name}=on-rejection"
            )
        elif not outcome.repairs:
            _note("no rule finds anything to change for that error")
    return outcome, is_bare_list


def _line(fault: Repair) -> str:
    return f"{fault.rule}  {fault.path}  {fault.detail}"


def _note(text: str) -> None:
    print(f"bedrock-guard: {text}", file=sys.stderr)
