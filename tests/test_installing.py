"""BEDROCK_GUARD after each way of installing, in a clean environment outside the checkout."""

import shutil
import subprocess
import sys
import venv

import pytest

from .support import ROOT, python
from .test_activation import CALL, ON

pytestmark = pytest.mark.slow


def succeed(child):
    assert child.returncode == 0, child.stdout + child.stderr
    return child.stdout.strip()


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repository holding a copy of the project, with a wheel and an sdist in dist/."""
    folder = tmp_path_factory.mktemp("source")
    shutil.copytree(
        ROOT / "bedrock_guard",
        folder / "bedrock_guard",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    for name in ("README.md", "pyproject.toml", "setup.cfg", "setup.py"):
        shutil.copy(ROOT / name, folder)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Copy"]):
        subprocess.run(["git", *identity, *command], cwd=folder, check=True)
    succeed(python("-m", "build", cwd=folder))
    return folder


@pytest.fixture
def interpreter(tmp_path):
    venv.create(tmp_path / "venv")
    return tmp_path / "venv" / ("Scripts" if sys.platform == "win32" else "bin") / "python"


@pytest.fixture
def pip(interpreter, tmp_path):
    """Works on the clean environment from outside, as putting pip into each one takes seconds."""
    return lambda *arguments: succeed(
        python("-m", "pip", "--python", interpreter, *arguments, cwd=tmp_path, PYTHONPATH="")
    )


@pytest.fixture
def fresh(interpreter, tmp_path):
    return lambda *arguments, **variables: python(
        *arguments, interpreter=interpreter, cwd=tmp_path, **{"PYTHONPATH": "", **variables}
    )


@pytest.mark.parametrize("way", ["wheel", "sdist", "git", "editable"])
def test_the_variable_alone_is_enough(way, source, pip, fresh, server):
    what = {
        "wheel": source.glob("dist/*.whl"),
        "sdist": source.glob("dist/*.tar.gz"),
        "git": [f"git+{source.as_uri()}"],
        "editable": ["-e", source],
    }[way]
    pip("install", "boto3", *what)
    assert succeed(fresh("-c", CALL)) == "ValidationException"
    assert succeed(fresh("-c", CALL, BEDROCK_GUARD="1")) == "guarded"
    late = f"import boto3; {ON}"
    assert succeed(fresh("-c", late + CALL)) == "guarded"
    loaded = "import sys; print('botocore' in sys.modules or 'wrapt' in sys.modules)"
    assert succeed(fresh("-c", loaded, BEDROCK_GUARD="1")) == "False"
    assert "OK" in succeed(fresh("-m", "bedrock_guard", "doctor"))
    typed = (
        "import importlib.resources as r; print((r.files('bedrock_guard') / 'py.typed').is_file())"
    )
    assert succeed(fresh("-c", typed)) == "True"

    pip("uninstall", "-y", "bedrock_guard")
    assert fresh("-c", "pass", BEDROCK_GUARD="1").stderr == ""


def test_lambda_layouts(source, pip, fresh, server, tmp_path):
    layer = str(tmp_path / "layer")
    pip("install", "--target", layer, "boto3", *source.glob("dist/*.whl"))
    add_site = f"import site; site.addsitedir({layer!r})"
    assert succeed(fresh("-c", add_site + CALL, BEDROCK_GUARD="1")) == "guarded"
    late = f"import boto3; {add_site}"
    assert succeed(fresh("-c", late + CALL, BEDROCK_GUARD="1", PYTHONPATH=layer)) == "guarded"

    on_path = {"PYTHONPATH": layer, "BEDROCK_GUARD": "1"}
    assert succeed(fresh("-c", CALL, **on_path)) == "ValidationException"
    doctor = fresh("-m", "bedrock_guard", "doctor", **on_path)
    assert doctor.returncode == 1 and "site.addsitedir" in doctor.stdout

    on_path["BOTOCORE_EXPERIMENTAL__PLUGINS"] = "bedrock_guard=bedrock_guard"
    assert succeed(fresh("-c", CALL, **on_path)) == "guarded"
    assert "OK" in succeed(fresh("-m", "bedrock_guard", "doctor", **on_path))
    assert succeed(fresh("-c", CALL, **{**on_path, "BEDROCK_GUARD": "0"})) == "ValidationException"
