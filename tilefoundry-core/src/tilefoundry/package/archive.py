"""A package as one ZIP file: a manifest, and the members that it lists with their checksums."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from tilefoundry.package.codec import Decoder, Encoder
from tilefoundry.package.records import CompiledPackage, Member
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import PackageError, ProgramError, TileFoundryError

FORMAT, FORMAT_VERSION = "tilefoundry.package", 1
MANIFEST, MANIFEST_CHECKSUM = "manifest.json", "manifest.sha256"
_LONGEST_MANIFEST = 1 << 28  # bytes; a hundred times that of the largest model that we compile
_CHUNK = 1 << 22
_SAFE_NAME = re.compile(r"\w[\w.+-]*(/\w[\w.+-]*)*", re.ASCII)
_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, RuntimeError, ValueError)
_AGAIN = "copy it again from where it was made, or save it again"


def is_package(path: str | os.PathLike[str]) -> bool:
    """Whether a file is meant as one, however damaged it is."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read(4) == b"PK\x03\x04" or Path(path).suffix == ".tfpkg"
    return False


def write_package(package: CompiledPackage, path: str | os.PathLike[str], extras: Mapping[str, bytes]) -> None:
    """`extras` are more members. The file appears whole, or else what was there stays as it was."""
    encoder, members = Encoder(), dict[str, Any]()
    content = encoder.encode(package, CompiledPackage)
    for name in extras:
        if not _SAFE_NAME.fullmatch(name) or name in (MANIFEST, MANIFEST_CHECKSUM):
            raise PackageError(f"a backend gives the package a member named {name!r}", fix="use a plain, relative path")
    with _replacing(Path(path).expanduser()) as file, zipfile.ZipFile(file, "w") as archive:
        for name, data in (encoder.members | dict(extras)).items():
            members[name] = _write(archive, name, data, zipfile.ZIP_DEFLATED)
        for name, weight in package.weights.items():  # one at a time, since all of them may not fit in memory
            assert package.read_weight is not None
            flat = np.ascontiguousarray(package.read_weight(name)).reshape(-1)
            members[weight.member] = _write(archive, weight.member, flat.view(np.uint8).data, zipfile.ZIP_STORED)
        heading = {"format": FORMAT, "version": FORMAT_VERSION, "members": members}
        manifest = json.dumps(heading | content, separators=(",", ":"), allow_nan=False).encode()
        checksum = _write(archive, MANIFEST, manifest, zipfile.ZIP_DEFLATED)["sha256"]
        _write(archive, MANIFEST_CHECKSUM, f"{checksum}  {MANIFEST}\n".encode(), zipfile.ZIP_STORED)


def _write(archive: zipfile.ZipFile, name: str, data: bytes | memoryview, compression: int) -> dict[str, Any]:
    info = zipfile.ZipInfo(name)  # with no date, so that equal packages are equal files
    info.compress_type, info.external_attr = compression, 0o100644 << 16
    archive.writestr(info, data)
    return {"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[Any]:
    final = Path(os.path.realpath(path))
    part = final.parent / f".{os.urandom(8).hex()}.part"
    try:
        if final.exists() and not final.is_file():
            raise PackageError(f"{path} is there, and is not a plain file", fix="give the name of a file")
        with part.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(part, final)
    except OSError as error:
        fix = "choose a folder that exists, that you can write to, and that has room"
        raise PackageError(f"cannot write {path}: {error.strerror}", fix=fix) from None
    finally:
        with contextlib.suppress(OSError):
            part.unlink()


class _Archive:
    """One whose every member has been checked."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, str | os.PathLike):
            raise PackageError(f"a package is opened by its path, not by {path!r:.60}")
        self.path = Path(path).expanduser()
        try:
            with self.path.open("rb") as file:
                start = file.read(4)
        except OSError as error:
            raise PackageError(f"cannot read {path}: {error.strerror}") from None
        if not b"PK\x03\x04".startswith(start):
            raise PackageError(f"{path} is not a package", fix="make one with `save`, or `tilefoundry compile -o`")
        with self.reading("is truncated or damaged"):
            self.zip = zipfile.ZipFile(self.path)
        try:
            with self.reading("is damaged"):
                self.manifest = self._manifest()
                self.members = self._checked_members()
        except BaseException:
            self.zip.close()
            raise

    @contextlib.contextmanager
    def reading(self, what: str) -> Iterator[None]:
        try:
            yield
        except (*_DAMAGE, TypeError, LookupError, AttributeError, ProgramError) as error:
            raise self._refusal(f"{what}: {error}") from None

    def _refusal(self, why: str, fix: str = _AGAIN) -> PackageError:
        return PackageError(f"the package {self.path} {why}", fix=fix)

    def _manifest(self) -> dict[str, Any]:
        """A later format may keep its checksums in some other way, so the version is looked at first."""
        if MANIFEST not in self.zip.namelist():
            raise PackageError(f"{self.path} is not a package, or is damaged: it has no {MANIFEST}", fix=_AGAIN)
        if any(each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in self.zip.infolist()):
            raise self._refusal("has a member that is neither stored nor deflated")
        text = self._start_of(MANIFEST, _LONGEST_MANIFEST)
        manifest: dict[str, Any] = json.loads(text)
        if manifest.get("format") != FORMAT or type(version := manifest.get("version")) is not int or version < 1:
            raise self._refusal(f"has a {MANIFEST} that is not of TileFoundry's format")
        if version > FORMAT_VERSION:
            raise self._refusal(
                f"has the newer format version {version}, and this release reads up to version {FORMAT_VERSION}",
                "upgrade tilefoundry-core, or save the package with this release",
            )
        if self._start_of(MANIFEST_CHECKSUM, 64).decode() != hashlib.sha256(text).hexdigest():
            raise self._refusal(f"has been altered: {MANIFEST} does not match its checksum")
        return manifest

    def _start_of(self, name: str, size: int) -> bytes:
        with self.zip.open(name) as member:
            return member.read(size)

    def _checked_members(self) -> list[str]:
        listed, found = self.manifest["members"], [each for each in self.zip.infolist() if not each.is_dir()]
        names = [each.filename for each in found]
        for name in (*names, *listed):
            if not _SAFE_NAME.fullmatch(name):
                raise self._refusal(f"has a member whose path, {name!r}, could lead out of its folder")
        if missing := sorted(set(listed).difference(names)):
            raise self._refusal(f"has been altered: {missing[0]} is missing")
        extra = sorted(set(names).difference(listed, (MANIFEST, MANIFEST_CHECKSUM)))
        if extra or len(set(names)) != len(names):
            raise self._refusal(f"has been altered: {extra[0] if extra else 'a second copy of a member'} was added")
        for each in found:
            if (own := listed.get(each.filename)) and (
                each.file_size != own["bytes"] or self._sum(each) != own["sha256"]
            ):
                raise self._refusal(f"has been altered: {each.filename} does not match its checksum")
        return names

    def _sum(self, info: zipfile.ZipInfo) -> str:
        digest = hashlib.sha256()
        with self.zip.open(info) as member:
            while chunk := member.read(_CHUNK):
                digest.update(chunk)
        return digest.hexdigest()


def read_package(path: str | os.PathLike[str]) -> CompiledPackage:
    """Check a package and read it, all but its weights. This runs none of its code, and needs no backend."""
    archive = _Archive(path)
    content = {key: each for key, each in archive.manifest.items() if key not in ("format", "version", "members")}
    try:
        with archive.reading("has a manifest that cannot be read"):
            package: CompiledPackage = Decoder(archive.zip.read).decode(content, CompiledPackage)
            _check_positions(package, archive.zip)
    except TileFoundryError:
        archive.zip.close()
        raise
    if not package.weights:
        archive.zip.close()
        return package

    def read_weight(name: str) -> Array:
        weight = package.weights[name]
        with archive.reading("has changed since it was opened"):
            return np.frombuffer(archive.zip.read(weight.member), weight.dtype.numpy).reshape(weight.shape)

    return attrs.evolve(package, read_weight=read_weight)


def _check_positions(package: CompiledPackage, archive: zipfile.ZipFile) -> None:
    """Those by which its outer records refer to each other. The code is trusted, and so is what describes it."""
    for name, weight in package.weights.items():
        if archive.getinfo(weight.member).file_size != weight.bytes:
            raise ValueError(f"the weight {name} has the wrong size")
    members = [each for _, module in package.module.walk() for each in module.functions.values()]
    known = {None, *range(len(package.functions))}
    if any(each == Member() or not {each.bound, each.unbound} <= known for each in members):
        raise ValueError("a module has a function that is not there")
    if any(not 0 <= build.target < len(package.targets) for each in package.functions for build in each.builds):
        raise ValueError("there is code for a target that is not there")


def extract_package(path: str | os.PathLike[str], folder: str | os.PathLike[str]) -> None:
    """Check a package, and write its members into a folder that is new or empty."""
    archive, root = _Archive(path), Path(folder).expanduser()
    with archive.zip:
        try:
            root.mkdir(parents=True, exist_ok=True)
            if any(root.iterdir()):
                raise PackageError(f"{root} is not empty", fix="give a new folder")
            archive.zip.extractall(root, archive.members)
        except OSError as error:
            raise PackageError(f"cannot write to {root}: {error.strerror}") from None
