from __future__ import annotations

import keyword
import re
import shlex
import shutil
import sys
from pathlib import Path
from string import Template

import click

from tilefoundry.dsl import T
from tilefoundry.plugins import API_VERSION, current_manager
from tilefoundry.utils.errors import TileFoundryError

_TEMPLATES = Path(__file__).with_name("backend_template")
_LONGEST_NAME = 24  # the templates' lines have room for this much
_NAME = re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+)*")


def _target_class(name: str) -> str:
    return "".join(word.capitalize() for word in name.split("_")) + "Target"


def _why_unusable(name: str) -> str | None:
    """It must serve in the names of a distribution, a package and a class, and as the attribute `T.<name>`."""
    if not _NAME.fullmatch(name):
        close = "_".join(re.findall(r"[a-z0-9]+", name.lower().removeprefix("tilefoundry-")))
        rule = "must start with a letter, and have only lower-case ASCII letters, digits and single underscores between"
        return rule + (f"; try {close!r}" if _NAME.fullmatch(close) else "")
    if len(name) > _LONGEST_NAME:
        return f"is longer than {_LONGEST_NAME} characters; choose a shorter one"
    if keyword.iskeyword(name):
        return "is a Python keyword; choose another name"
    manager = current_manager()
    installed = {*manager.registry("backend").names(), *manager.versions(), *manager.failures()}
    if name in installed or _target_class(name) in manager.registry("target type").names():
        return "is taken by an installed backend; choose another name, or uninstall that one"
    if name == "core" or hasattr(T, name):
        return f"is taken by {'tilefoundry-core' if name == 'core' else f'T.{name}'}; choose another name"
    return None


def _checked_name(context: click.Context, parameter: click.Parameter, name: str) -> str:
    if why := _why_unusable(name):
        raise click.BadParameter(f"{name!r} {why}")
    return name


@click.command("new-backend")
@click.argument("name", callback=_checked_name)
@click.option(
    "--dir",
    "parent",
    type=click.Path(file_okay=False, readable=False, path_type=Path),
    default=".",
    help="The folder to write it in, which is made if need be; by default, the current one.",
)
def new_backend(name: str, parent: Path) -> None:
    """Write DIR/tilefoundry-NAME: a small backend that already runs every program, to adapt to your machine."""
    folder, files = parent.expanduser() / f"tilefoundry-{name}", _files(name)
    _write(folder, files)
    python, place = shlex.quote(sys.executable), shlex.quote(str(folder.absolute()))
    click.echo(f"""\
wrote {folder}: {len(files)} files, {sum(text.count(chr(10)) for text in files.values())} lines
Install it by path, beside this tilefoundry-core, which is on no package index. Then see it, and test it:
  {python} -m pip install --no-deps -e {place}
  {python} -m tilefoundry targets {name}
  {python} -m pip install pytest
  {python} -m pytest {place}""")


def _files(name: str) -> dict[str, str]:
    import importlib_metadata

    version = importlib_metadata.version("tilefoundry-core")
    values = {"name": name, "Target": _target_class(name), "version": version, "api_version": API_VERSION}
    files = {}
    for template in sorted(_TEMPLATES.rglob("*.in")):
        path = template.relative_to(_TEMPLATES).with_suffix("").as_posix()
        path = path.replace("package", "tilefoundry_NAME").replace("NAME", name)
        files[path] = Template(template.read_text(encoding="utf-8")).substitute(values)
    return files


def _write(folder: Path, files: dict[str, str]) -> None:
    """All of them, or none."""
    is_ours = False
    try:
        folder.mkdir(parents=True)
        is_ours = True
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text, encoding="utf-8")
    except BaseException as error:
        if is_ours:
            shutil.rmtree(folder, ignore_errors=True)
        if not isinstance(error, OSError):
            raise
        if isinstance(error, FileExistsError) and error.filename == str(folder):
            fix = "choose another NAME or --dir, or move it away"
            raise TileFoundryError(f"{folder} already exists, and is left as it is", fix=fix) from None
        fix = "choose a --dir that you can write to"
        raise TileFoundryError(f"cannot write {folder}: {error.strerror}", fix=fix) from None
