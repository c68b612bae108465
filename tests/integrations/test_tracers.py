import json
from pathlib import Path

import pytest

from ..cases.notation import SONNET_4_6
from ..support import call_every_tool, python


@pytest.mark.parametrize("tracer", ["opentelemetry", "xray", "sentry"])
@pytest.mark.parametrize("on", ["+guard +tracer", "+tracer +guard"])
@pytest.mark.parametrize("off", ["-guard -tracer", "-tracer -guard"])
def test_neither_disturbs_the_other(tracer, on, off, server):
    server.default_reply, server.reject_in_stream = call_every_tool, True
    steps = f"{on} {off}".split()
    child = python(Path(__file__).parent / "apps" / "tracer_app.py", tracer, SONNET_4_6, *steps)
    assert child.returncode == 0, child.stderr
    active = {"guard": False, "tracer": False}
    for step, line in zip(steps, child.stdout.splitlines(), strict=True):
        active[step[1:]] = step[0] == "+"
        repaired, spans = json.loads(line)
        assert repaired == [active["guard"]] * 2
        assert spans >= 2 if active["tracer"] else spans == 0
