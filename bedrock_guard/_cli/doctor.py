"""Tries BEDROCK_GUARD in a child process, because an unread start-up file fails silently."""

import os
import site
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

from .._engine.plan import read_variable
from .._switch import RULES_VARIABLE, VARIABLE, switch

# Nothing is sent: the handler ends the call as soon as the body exists.
_PROBE = """
import os, sys
started = "bedrock_guard._startup" in sys.modules
import botocore.session
os.environ["BEDROCK_GUARD"] = "1"
client = botocore.session.Session().create_client(
    "bedrock-runtime", "us-east-1", endpoint_url="http://127.0.0.1:9",
    aws_access_key_id="probe", aws_secret_access_key="probe",
)
def stop(params, **_):
    repaired = params["body"].count(b"text") == 1
    print("started" * started, "repaired" * repaired, flush=True)
    raise SystemExit
client.meta.events.register("before-call", stop)
content = [{"text": ""}, {"text": "hi"}]
client.converse(modelId="probe", messages=[{"role": "user", "content": content}])
"""

_ALTERNATIVES = (
    "Or call bedrock_guard.install() in your code, or, with botocore 1.39.9 or later, "
    "set BOTOCORE_EXPERIMENTAL__PLUGINS=bedrock_guard=bedrock_guard."
)


def run(options: Namespace) -> int:
    setting = switch()
    print(f"Python: {sys.executable}")
    print(f"{VARIABLE}: {os.environ.get(VARIABLE, '(not set)')}")
    _, problems = read_variable(os.environ.get(RULES_VARIABLE, ""))
    print(f"{RULES_VARIABLE}: {os.environ.get(RULES_VARIABLE, '(not set)')}")
    print(f"Images: {_scaling()}")
    for problem in problems:
        print(f"Part of {RULES_VARIABLE} is ignored: {problem}.")
    for value, when in (("1", "before Python starts"), ("", "after botocore is imported")):
        child = _probe(value)
        works = "repaired" in child.stdout
        print(f"A trial call, with {VARIABLE}=1 set {when}: {'' if works else 'NOT '}repaired")
        if not works:
            print(f"{VARIABLE} would NOT take effect. {_diagnosis(child)}")
            return 1
    if setting == "off":
        print(f"The guard is off: this value is the kill switch. Set {VARIABLE}=1.")
        return 1
    if setting == "unset" and os.environ.get(VARIABLE, "").strip():
        print(f"The guard is off: this value is not recognised. Set {VARIABLE}=1.")
        return 1
    if problems:
        print(f"{VARIABLE} takes effect, but {RULES_VARIABLE} needs correcting.")
        return 1
    if setting == "unset":
        print(f"OK: {VARIABLE}=1 would take effect. Set it to switch the guard on.")
    else:
        mode = ", in report mode" if setting == "report" else ""
        print(f"OK: a program that starts with this Python and these variables has it on{mode}.")
    print(
        "Not checked: .env files, other interpreters, and running programs. A Bedrock client that "
        "was made before the variable was set stays unguarded."
    )
    return 0


def _scaling() -> str:
    try:
        import PIL
    except ImportError:
        return 'cannot be scaled. Install the "images" extra, or run: pip install pillow'
    return f"can be scaled, with Pillow {PIL.__version__}"


def _probe(value_at_start: str) -> subprocess.CompletedProcess[str]:
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("AWS_", VARIABLE))
    }
    environment[VARIABLE] = value_at_start
    environment["AWS_EC2_METADATA_DISABLED"] = "true"
    environment["AWS_CONFIG_FILE"] = environment["AWS_SHARED_CREDENTIALS_FILE"] = os.devnull
    flags = {"-S": sys.flags.no_site, "-s": sys.flags.no_user_site, "-I": sys.flags.isolated}
    command = [sys.executable, *(flag for flag, is_set in flags.items() if is_set), "-c", _PROBE]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def _diagnosis(child: subprocess.CompletedProcess[str]) -> str:
    if sys.flags.no_site:
        return f"Python runs with -S, which skips start-up files. Drop -S. {_ALTERNATIVES}"
    if child.returncode or "started" in child.stdout:
        said = child.stderr.strip().rpartition("\n")[2]
        return f"A trial call was not repaired. Check that botocore is 1.34.116 or later. {said}"
    folder = Path(__file__).parents[2]
    if (folder / "bedrock_guard.pth").exists() and str(folder) not in site.getsitepackages():
        return (
            f"The package is in {folder}, which is not a site directory, so Python does not read "
            f"its start-up file. Call site.addsitedir({str(folder)!r}) first. {_ALTERNATIVES}"
        )
    return (
        "Python did not run the start-up file bedrock_guard.pth. Install the package into this "
        f"interpreter with pip, which puts that file in site-packages. {_ALTERNATIVES}"
    )
