"""Adds the start-up files that make BEDROCK_GUARD work. Metadata is in setup.cfg."""

from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

STARTUP_FILES = {
    "bedrock_guard.pth": "import bedrock_guard._startup; bedrock_guard._startup.start()\n",
    # From Python 3.15 (PEP 829), this file takes the place of the import line above.
    "bedrock_guard.start": "bedrock_guard._startup:start\n",
}


class BuildWithStartupFiles(build_py):
    def run(self):
        super().run()
        # An editable wheel is packed from install_lib, and leaves build_lib out.
        install = self.get_finalized_command("install")
        folder = Path(install.install_lib if self.editable_mode else self.build_lib)
        folder.mkdir(parents=True, exist_ok=True)
        for name, line in STARTUP_FILES.items():
            (folder / name).write_text(line, encoding="ascii")


setup(cmdclass={"build_py": BuildWithStartupFiles})
