"""Virtual environments outside the checkout, as a user has them."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run(*command, cwd, status=0):
    """What the command prints; or its errors, if it is meant to fail. It cannot import from the checkout."""
    own = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    own["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), own["PATH"]])
    done = subprocess.run(command, cwd=cwd, env=own, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status else done.stdout


def third_party(name):
    project = tomllib.loads((ROOT / f"tilefoundry-{name}" / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    return [each for each in project["dependencies"] if not each.startswith("tilefoundry")]


class Environment:
    """It starts with just the third-party packages that core and `backends` declare, which uv links from its cache."""

    def __init__(self, folder, *backends):
        self.folder, self.scripts = folder, folder / "venv" / "bin"
        venv.create(folder / "venv", symlinks=True)
        requirements = [each for name in ("core", *backends) for each in third_party(name)]
        run("uv", "pip", "install", "--python", self.scripts / "python", *requirements, cwd=folder)
        shutil.copy(ROOT / "examples" / "gated_mlp.py", folder)

    def pip(self, *args):
        return run(sys.executable, "-m", "pip", "--python", self.scripts / "python", *args, cwd=self.folder)

    def run(self, script, *args, **settings):
        return run(self.scripts / script, *args, cwd=self.folder, **settings)

    def ours(self):
        return {path.name.partition("-")[0] for path in self.folder.glob("venv/lib/*/site-packages/tile*.dist-info")}
