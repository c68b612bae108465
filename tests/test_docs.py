"""The examples and the manual's code blocks, run as a reader would run them."""

import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from bedrock_guard._engine import plan
from bedrock_guard._formats.converse import CONVERSE
from bedrock_guard._healing import lessons, search, sends
from bedrock_guard._offline import examine
from bedrock_guard._rules.helpers import texts
from bedrock_guard._rules.helpers.markers import Reason

from . import logs
from .cases.notation import NO_OUTPUT, A, U, doc, req, res, use
from .support import ROOT, python

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def pages_with(language):
    pages = [page for page in PAGES if code_blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def shell(script, folder, programs):
    environment = {**os.environ, "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    options = {"cwd": folder, "env": environment, "capture_output": True, "text": True}
    return subprocess.run(["bash", "-ec", script], **options)


@pages_with("python")
def test_python_blocks(page):
    child = python("-c", "\n".join(code_blocks(page, "python")))
    assert child.returncode == 0, child.stderr


@pages_with("console")
def test_console_blocks(page):
    for block in code_blocks(page, "console"):
        for command, output in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.M):
            assert shell(command, ROOT, Path(sys.executable).parent).stdout == output


@pytest.mark.slow
@pages_with("sh")
def test_shell_blocks_in_a_fresh_copy(page, tmp_path, server):
    litter = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    copy = shutil.copytree(ROOT, tmp_path / "copy", ignore=litter)
    venv.create(tmp_path / "venv", with_pip=True)
    script = "".join(code_blocks(page, "sh")).replace("make test\n", "")  # .ci/run runs that
    child = shell(script, copy, tmp_path / "venv" / "bin")
    assert child.returncode == 0, child.stdout + child.stderr


def test_the_readmes_rollout(tmp_path):
    logs.write_bucket(tmp_path / "bucket", 2000)
    logs.write_as_events(tmp_path / "events", 2000)
    aws = 'aws() { if [ $1 = s3 ]; then cp -r "${3#s3://}" "$4"; else cat events; fi; }'
    [rollout] = code_blocks(ROOT / "README.md", "bash")
    from_s3, from_cloudwatch = (
        shell(f"LOG_BUCKET=bucket\n{aws}\n{line}", tmp_path, Path(sys.executable).parent)
        for line in rollout.splitlines()
    )
    assert (from_s3.returncode, from_s3.stderr) == (1, "")
    assert "1800 checked, 600 with faults, 200 skipped\n3 rejected" in from_s3.stdout
    assert from_cloudwatch.returncode == 1
    assert "1600 checked, 400 with faults, 200 skipped, 200 with a" in from_cloudwatch.stdout


def test_the_architecture_pages_rules_work(monkeypatch):
    monkeypatch.setattr("bedrock_guard._rules.rule.DECLARED", added := [])
    exec("\n".join(code_blocks(ROOT / "docs/architecture.md", "python")), {})
    rules = {rule.name: rule for rule in (*added, *plan.RULES.values())}
    for module in (plan, search, sends, lessons):
        monkeypatch.setattr(module, "RULES", rules)
    nothing = {"searchResult": {"source": "s", "title": "t", "content": []}}
    with_context = {"document": {**doc()["document"], "context": "c"}}
    request = req(U("q"), A(use("a"), use("b")), U(res("a", with_context), res("b", nothing)))
    error = "This model doesn't support the context field"
    outcome, _ = examine(request, plan.Plan(CONVERSE, {}, is_offline=True), error)
    assert outcome.request["messages"][2] == U(res("a", doc()), res("b", NO_OUTPUT))


def test_the_security_page_lists_every_text_that_can_be_inserted():
    lines = "".join(code_blocks(ROOT / "docs/security.md", "text")).splitlines()
    inserted = [
        text for name, text in vars(texts).items() if name.isupper() and isinstance(text, str)
    ]
    inserted = {*inserted, *(reason.value for reason in Reason)} - {"user", "assistant"}
    assert {
        line.removesuffix("] {}") + "]" if line.endswith("] {}") else line for line in lines
    } == inserted


def test_the_rules_page_is_current():
    assert python("docs/write_rules.py").stdout == (ROOT / "docs/rules.md").read_text("utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_tests_exist(page):
    text = page.read_text("utf-8")
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists()
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in linked.read_text("utf-8").lower()
    for name in re.findall(r"`([\w/]*test_\w+\.py)`", text):
        assert (ROOT / "tests" / name).exists()


@pytest.mark.parametrize(
    ("example", "expected"),
    [
        ("stuck_conversation", r"ValidationException.*empty-tool-result.*tool-name.*Hello again"),
        ("demo", r"tool-name.*again.*json-value.*again.*5 MB maximum.*image-size.*Hello again"),
        ("mcp_names_over_a_stream", r"sees: github_issues_search_\w+\n.*github\.issues/search"),
        ("counting_repairs", r"{'blank-text': 3, 'sampling': 3}"),
    ],
)
def test_examples(example, expected):
    assert re.search(expected, python(f"examples/{example}.py").stdout, re.S)


def test_the_unchanged_script(server):
    assert "is blank" in python("examples/unchanged_script.py").stderr
    assert python("examples/unchanged_script.py", BEDROCK_GUARD="1").stdout == "OK\n"


def test_the_example_test():
    assert "1 passed" in python("-m", "pytest", "examples/test_your_app.py").stdout
