"""Prints docs/rules.md from the rule objects. `make docs` runs it."""

from pathlib import Path

from bedrock_guard._formats.anthropic import ANTHROPIC
from bedrock_guard._formats.converse import CONVERSE
from bedrock_guard._rules.order import RULES

INTRODUCTION = """\
# Rules

<!-- Written by `make docs` from bedrock_guard/_rules and tests/error_texts.tsv. Edit those. -->

A rule finds one kind of fault in a request, and repairs it. To find the rule for an error that you
have, search this page for a few of its words, leaving out indices, ids and numbers. Or run
`bedrock-guard check FILE --error TEXT`. Several rules can answer one error. The `rules`
[option](configuration.md#when-a-rule-runs) changes when a rule runs.

A *call* is a `toolUse` block, a *result* is a `toolResult` block, and a *turn* is a message. The
*open tool turn* is all that follows the user's last message with no result. A *marker* is text in
the place of an attachment, and never replaces a [new upload](healing.md#attachments). Field names
are Converse's. [InvokeModel](healing.md#invokemodel) takes more, so rules change less there."""

SECTIONS = {
    "always": (
        "Before sending",
        "These repair faults that no model is known to accept, blank text, and a leading assistant "
        "turn.",
    ),
    "on-rejection": (
        "After a rejection",
        "Some models accept each of these faults, so the request first goes out as it is.",
    ),
    "off": (
        "Off by default",
        "These give up something that you asked for. The log says when one would help.",
    ),
}
WHEN = {"on-rejection": "after its own error", "off": "if turned on", None: "never"}

TABLE = (Path(__file__).parents[1] / "tests" / "error_texts.tsv").read_text("utf-8")
ROWS = [line.split("\t") for line in TABLE.splitlines() if not line.startswith("#")]

print(INTRODUCTION)
for timing, (title, summary) in SECTIONS.items():
    print(f"\n## {title}\n\n{summary}")
    for rule in RULES.values():
        if (rule.timing_in(CONVERSE) or "on-rejection") != timing:
            continue
        converse = WHEN.get(rule.timing_in(CONVERSE), "before sending")
        invoke = WHEN.get(rule.timing_in(ANTHROPIC), "after any rejection")
        needs_text = " It needs the error's text, so it cannot be `always`." * (
            rule.assumes is None
        )
        print(f"\n### `{rule.name}`\n")
        print(f"- **Fault:** {rule.manual[0]}\n- **Repair:** {rule.manual[1]}")
        print(f"- **Runs:** on Converse, {converse}; on InvokeModel, {invoke}.{needs_text}")
        if texts := [text for name, text, _ in ROWS if name == rule.name]:
            print("\n```text", *texts, "```", sep="\n")
