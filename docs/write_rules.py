"""Prints docs/rules.md from the rule objects. `make docs` runs it."""

from pathlib import Path

from bedrock_guard._rules.order import RULES

INTRODUCTION = """\
# Rules

<!-- Written by `make docs` from bedrock_guard/_rules and tests/error_texts.tsv. Edit those. -->

To find the rule for an error, search this page for a few of its words. For example, "is blank"
leads to `blank-text`. Or run `bedrock-guard check FILE --error TEXT`. The `rules`
[option](configuration.md#when-a-rule-runs) changes when a rule runs.

A *call* is a `toolUse` block, a *result* is a `toolResult` block, and a *turn* is a message. The
*open tool turn* is all that follows the user's last message with no result. *Upload* and *marker*
are defined under [Attachments](healing.md#attachments), and *prefill* under
[Left to fail](promises.md#left-to-fail). Field names are Converse's."""

SECTIONS = {
    "always": (
        "Always",
        "These run before sending. An InvokeModel body is first read [after a rejection]"
        "(healing.md#invokemodel), so there they run then.",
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
ONLY = {"converse": "Only on Converse.", "anthropic": "Only on InvokeModel."}

TABLE = (Path(__file__).parents[1] / "tests" / "error_texts.tsv").read_text("utf-8")
ROWS = [line.split("\t") for line in TABLE.splitlines() if not line.startswith("#")]

print(INTRODUCTION)
for timing, (title, summary) in SECTIONS.items():
    print(f"\n## {title}\n\n{summary}")
    for rule in RULES.values():
        if rule.timing != timing:
            continue
        notes = [ONLY[rule.only]] if rule.only else []
        if rule.anthropic_timing:
            notes.append(f"On InvokeModel it is `{rule.anthropic_timing}`.")
        if rule.assumes is None:
            notes.append("It cannot be `always`.")
        print(f"\n### `{rule.name}`\n")
        print(f"- **Fault:** {rule.manual[0]}\n- **Repair:** {rule.manual[1]}")
        if notes:
            print(f"- **Runs:** {' '.join(notes)}")
        if texts := [text for name, text, _ in ROWS if name == rule.name]:
            print("\n```text", *texts, "```", sep="\n")
