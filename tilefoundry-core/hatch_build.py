"""Puts the stubs of `tf` and `T` into the wheel. They are generated, so the repository does not hold them."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# With a manager of its own, so that the wheel does not depend on which backends its builder has.
_GENERATE = """
import pathlib, sys
sys.path.insert(0, sys.argv[1])
from tilefoundry.dsl._stub_gen import write_stubs
from tilefoundry.plugins import PluginManager, using
with using(PluginManager(discover=False)):
    write_stubs(pathlib.Path(sys.argv[2]))
"""


class StubHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        source = Path(self.root, "src")
        self._folder = tempfile.TemporaryDirectory()
        folder = source / "tilefoundry" / "dsl" if version == "editable" else Path(self._folder.name)
        subprocess.run([sys.executable, "-B", "-c", _GENERATE, source, folder], check=True)
        for stub in Path(self._folder.name).glob("*/__init__.pyi"):
            build_data["force_include"][str(stub)] = f"tilefoundry/dsl/{stub.parent.name}/{stub.name}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()
