"""A package's file: it is written whole or not at all, and one that is not as it was written is refused."""

import hashlib
import json
import os
import zipfile

import numpy as np
import pytest

import tilefoundry
from tests.support.programs import program
from tilefoundry.package import PackageError, extract_package, read_package
from tilefoundry.plugins import PluginManager, using
from tilefoundry.runtime import DictResource

X = np.arange(4, dtype="f4")


@pytest.fixture
def kernel():
    function = program(lambda x, w: x * w, (4,), (4,), weights=[1])
    return tilefoundry.compile(function, target="toy").load(DictResource({"p1": X + 1}))


@pytest.fixture
def path(kernel, tmp_path):
    kernel.save(tmp_path / "scale.tfpkg")
    return tmp_path / "scale.tfpkg"


def rewrite(path, change=None, edit_manifest=None):
    """As a ZIP tool would. An edited manifest gets its right checksum."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    if edit_manifest:
        manifest = json.loads(members["manifest.json"])
        edit_manifest(manifest)
        members["manifest.json"] = json.dumps(manifest).encode()
        members["manifest.sha256"] = hashlib.sha256(members["manifest.json"]).hexdigest().encode()
    if change:
        change(members)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def test_a_package_that_was_zipped_again_still_opens(path):
    rewrite(path, lambda members: members.update({"code/": b""}))
    assert tilefoundry.load(path)(X).tolist() == [0, 2, 6, 12]


def test_every_truncation_is_refused(path):
    whole = path.read_bytes()
    for size in [*range(0, len(whole), 37), len(whole) - 1]:
        path.write_bytes(whole[:size])
        with pytest.raises(PackageError, match="truncated"):
            tilefoundry.load(path)


def test_no_flipped_bit_changes_a_result(path):
    whole, refused = path.read_bytes(), 0
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        try:
            assert tilefoundry.load(path)(X).tolist() == [0, 2, 6, 12]  # it was in a field that means nothing
        except PackageError:
            refused += 1
    assert refused > 0.75 * len(whole)


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda own: own.update({"weights/0": bytes(16)}), "weights/0 does not match its checksum"),
        (lambda own: own.update({"weights/0": bytes(1 << 20)}), "weights/0 does not match its checksum"),
        (lambda own: own.pop("weights/0"), "weights/0 is missing"),
        (lambda own: own.update({"notes.txt": b""}), r"notes\.txt was added"),
        (lambda own: own.update({"manifest.json": own["manifest.json"].replace(b"p0", b"q0")}), r"json does not match"),
        (lambda own: own.pop("manifest.sha256"), "damaged"),
        (lambda own: own.pop("manifest.json"), r"no manifest\.json"),
        (lambda own: own.update({"manifest.json": b"[]"}), "damaged"),
        (lambda own: own.update({"manifest.json": b"[" * 100_000}), "damaged"),
        (
            lambda own: own.update({"manifest.json": b'{"format":"tilefoundry.package","version":2}'}),
            "newer format version 2",
        ),
    ],
)
def test_an_altered_package_is_refused_with_the_reason(path, change, message):
    rewrite(path, change)
    with pytest.raises(PackageError, match=message):
        tilefoundry.load(path)


@pytest.mark.parametrize(
    "edit",
    [
        lambda own: own.update(functions=7),
        lambda own: own.update(colour="red"),
        lambda own: own.pop("targets"),
        lambda own: own["weights"]["p1"].update(shape=[5]),
        lambda own: own["weights"]["p1"].update(dtype="f33"),
        lambda own: own["functions"][0]["interface"]["parameters"][0].update(shape=[["size", "n", 5, 2]]),
        lambda own: own["module"]["functions"]["test"].update(bound=3),
        lambda own: own["functions"][0]["builds"][0].update(target=1),
    ],
)
def test_a_manifest_that_makes_no_sense_is_refused(path, edit):
    rewrite(path, edit_manifest=edit)
    with pytest.raises(PackageError, match="manifest that cannot be read"):
        tilefoundry.load(path)


@pytest.mark.parametrize("name", ["../escaped", "{folder}/escaped", "code/../../escaped", "..\\escaped", "C:escaped"])
def test_no_member_leads_out_of_its_folder(path, tmp_path, name):
    name, listing = name.format(folder=tmp_path), {"bytes": 0, "sha256": hashlib.sha256().hexdigest()}
    rewrite(path, lambda members: members.update({name: b""}), lambda own: own["members"].update({name: listing}))
    for attempt in (tilefoundry.load, lambda file: extract_package(file, tmp_path / "out")):
        with pytest.raises(PackageError, match="could lead out of its folder"):
            attempt(path)
    assert os.listdir(tmp_path) == [path.name]


def test_extracting_overwrites_nothing(path, tmp_path):
    extract_package(path, tmp_path / "out")
    assert np.fromfile(tmp_path / "out" / "weights" / "0", "f4").tolist() == [1, 2, 3, 4]
    with pytest.raises(PackageError, match="not empty"):
        extract_package(path, tmp_path / "out")


def test_what_is_no_package_is_named(tmp_path):
    np.savez(tmp_path / "arrays.npz", x=X)
    (tmp_path / "program.py").write_text("import tilefoundry\n")
    for name, message in [
        ("arrays.npz", "not a package"),
        ("program.py", "not a package"),
        ("none", "No such file"),
        ("", "directory"),
    ]:
        with pytest.raises(PackageError, match=message):
            tilefoundry.load(tmp_path / name)


def test_a_package_names_the_backend_that_it_needs(path):
    with using(PluginManager(discover=False)):
        assert read_package(path).targets[0].backend == "toy"
        with pytest.raises(PackageError, match=r"no backend named 'toy'.*tilefoundry-<backend>"):
            tilefoundry.load(path)


@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_save_that_fails_leaves_the_old_file(kernel, path, monkeypatch, error):
    def fail(descriptor):
        raise error

    path.write_bytes(b"the old one")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(PackageError if isinstance(error, OSError) else KeyboardInterrupt):
        kernel.save(path)
    assert path.read_bytes() == b"the old one" and os.listdir(path.parent) == [path.name]


def test_saving_follows_a_link_and_refuses_a_folder(kernel, path, tmp_path):
    (tmp_path / "latest").symlink_to(path)
    path.write_bytes(b"")
    kernel.save(tmp_path / "latest")
    assert (tmp_path / "latest").is_symlink() and read_package(path).module.name == "test"
    for name, message in [("", "not a plain file"), ("none/p.tfpkg", "No such file")]:
        with pytest.raises(PackageError, match=message):
            kernel.save(tmp_path / name)
