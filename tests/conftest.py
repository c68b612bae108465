import gc
import os
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

import bedrock_guard
from bedrock_guard._healing import memory
from bedrock_guard.testing import mock_bedrock

from .support import OFFLINE, new_client

settings.register_profile(
    "seeded",
    max_examples=int(os.environ.get("EXAMPLES", "200")),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# At the default, full collections take a fifth of the run.
gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def isolated(request, monkeypatch):
    """No test but a live one can reach an account, and none inherits the guard's state."""
    ours = ("BEDROCK_GUARD", "BEDROCK_GUARD_RULES", "BOTOCORE_EXPERIMENTAL__PLUGINS")
    live = request.node.get_closest_marker("live")
    for name in list(os.environ):
        if name in ours or (name.startswith("AWS_") and not live):
            monkeypatch.delenv(name)
    if not live:
        for name, value in OFFLINE.items():
            monkeypatch.setenv(name, value)
    bedrock_guard.uninstall()
    yield
    bedrock_guard.uninstall()


@pytest.fixture
def bedrock():
    with mock_bedrock() as stand_in:
        yield stand_in


@pytest.fixture
def server():
    with mock_bedrock(server=True) as stand_in:
        yield stand_in


@pytest.fixture
def client(bedrock):
    return new_client()


@pytest.fixture
def clock(monkeypatch):
    """The memory's clock, which moves only when a test adds to `now`."""
    time = SimpleNamespace(now=0.0)
    monkeypatch.setattr(memory, "clock", lambda: time.now)
    return time


@pytest.fixture
def reports():
    """Installs the guard, and collects what it reports."""
    collected = []
    bedrock_guard.install(on_repair=collected.append)
    return collected
