"""Prints docs/rules.md from the rule objects. `make docs` runs it."""

from bedrock_guard._rules import IN_ORDER

INTRODUCTION = """\
# Rules

<!-- Written by `make docs` from bedrock_guard/rules. Edit the rules, not this page. -->

The rules rest on AWS's API model, on recordings of Bedrock traffic and on public reports. This
project has not run them against live Bedrock; [`pytest -m live`](testing.md#against-live-bedrock)
does that on your account.

Rules are listed in the order in which they run. Errors are the parts of Bedrock's text that are
matched, where `<n>` is a number and `...` is anything. A few are inferred from their siblings, such
as the same error for another field. The `rules` [option](configuration.md#when-a-rule-runs) changes
when a rule runs."""

SECTIONS = {
    "always": (
        "Before sending",
        "Faults that no model is known to accept, blank text, and a leading assistant turn.",
    ),
    "on-rejection": (
        "After a rejection",
        "Some models accept each of these, so the request first goes out as it is.",
    ),
    "off": (
        "Off by default",
        "These give up a guarantee that you asked for. The log says when one would help.",
    ),
}

print(INTRODUCTION)
for timing, (title, summary) in SECTIONS.items():
    print(f"\n## {title}\n\n{summary}")
    for rule in IN_ORDER:
        if rule.timing == timing:
            print(f"\n### `{rule.name}`\n\n{rule.fault} {rule.remedy}\n")
            if rule.assumes is None:
                print("It needs the error's text, so it cannot be `always`.\n")
            for wording in rule.errors:
                print(f"- `` {wording} ``" if "`" in wording else f"- `{wording}`")
