"""`tilefoundry library`: each rule of `check` is broken once, and what `new` writes passes them all."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from click.testing import CliRunner

from tests.support import programs
from tilefoundry.cli import main
from tilefoundry.library._scaffold import ROOT, op_path
from tilefoundry.library._slots import check_registration, check_source
from tilefoundry.library.manifest import entries

OP_BASE = "from tilefoundry.library.ops.op_base import Op"
KERNEL = "from tilefoundry.library.kernels.reduction import SoftmaxKernel"
SUPER = "super().__init__(target=target)"
FORWARD = "    def forward(self"
CALL = "        call = "
RUN = 'self.kernel_for("softmax", call)'

BROKEN = [
    ("S1", '"""`exp', '"""Two\nlines. `exp'),
    ("S1", "  - SoftmaxFwdOp:", "  - OtherFwdOp:"),
    ("S2", "import Kernel, KernelInterface", "import Kernel, Kernel as Base, KernelInterface"),
    ("S3", KERNEL, f"{KERNEL}, TopKKernel"),
    ("S3", KERNEL, "from tilefoundry.library.ops.reduction.softmax import SoftmaxKernel"),
    ("S4", OP_BASE, "from tilefoundry.library import Op"),
    ("S4", "from tilefoundry.library.placement", "from ...placement"),
    ("S5", '["SoftmaxFwdOp"]', '["SoftmaxFwdOp", "SoftmaxKernel"]'),
    ("S6", "class SoftmaxFwdOp", "class SoftMaxFwdOp"),
    ("S6", OP_BASE, "import nothing_of_this_name"),
    ("S7", 'along an axis."""', 'along an axis.\n\n    Args:\n    """'),
    ("S7", 'along an axis."""', 'along an axis"""'),
    ("S7", "dim: The axis", "axis: The axis"),
    ("S12", "dim: int = -1, *,", "dim: int = 0, *,"),
    ("S12", "dim: int = -1, *,", "*, dim: int = -1,"),
    ("S12", "target: Target = None", "target: Target = None, tune: bool = False"),
    ("S12", "target: Target = None", "target: Target = None, dtype: object = None"),
    ("S13", f"self.dim = dim\n        {SUPER}", f"{SUPER}\n        self.dim = dim"),
    ("S13", SUPER, f"{SUPER}\n        self.target = target"),
    ("S13", SUPER, f"{SUPER}\n        self._cache = {{}}"),
    ("S13", SUPER, f"{SUPER}\n        self.kernel = SoftmaxKernel()"),
    ("S14", '"softmax": SoftmaxKernel', '"SoftmaxKernel": SoftmaxKernel'),
    ("S14", '"softmax": SoftmaxKernel}', '"softmax": SoftmaxKernel, "bare": Kernel}'),
    ("S14", '"softmax": SoftmaxInterface}', '"softmax": SoftmaxInterface, "bare": KernelInterface}'),
    ("S14", SUPER, f"{SUPER}\n        self.kernel_types = {{}}"),
    ("S15", "input: Tensor)", "input: Tensor, out: Tensor | None = None)"),
    ("S15", "input: Tensor)", "*, input: Tensor)"),
    ("S15", "input: Tensor)", "input: Tensor, *, mask: Tensor | None = None)"),
    ("S15", "-> Tensor:", "-> tuple[Tensor, Tensor]:"),
    ("S16", RUN, "SoftmaxKernel(call)"),
    ("S16", RUN, 'self.kernel_for("other", call)'),
    ("S16", f"{RUN}(input)", f"{RUN}(input, dim)"),
    ("S16", CALL, f"        self.last = input\n{CALL}"),
    ("S16", CALL, f"        input = input.reshape(-1)\n{CALL}"),
    ("S16", CALL, f"        on_gpu = input.is_cuda\n{CALL}"),
    ("S16", "normalize_axis(self.dim, input.ndim)", "self.dim % input.ndim"),
    ("S17", FORWARD, f"    def _infer_output_shapes(self): ...\n\n{FORWARD}"),
    ("S18", FORWARD, f"    def _check(self): ...\n\n{FORWARD}"),
    ("S18", CALL, f"        assert input.dtype == 'f32'\n{CALL}"),
    ("S19", FORWARD, f"    def eval_roofline(self): ...\n\n{FORWARD}"),
    ("S19", SUPER, f"{SUPER}\n        self.flops = eval('2')"),
]


def slots_broken(name, old, new):
    entry = entries()[name]
    text = op_path(entry).read_text(encoding="utf-8")
    assert old in text
    return {violation.slot for violation in check_source(entry, text.replace(old, new, 1))}


@pytest.mark.parametrize(("slot", "old", "new"), BROKEN)
def test_a_broken_rule_is_reported_under_its_slot(slot, old, new):
    assert slots_broken("SoftmaxFwdOp", old, new) == {slot}


def test_tensors_are_handed_over_in_order_and_mutated_ones_as_they_are():
    in_order, swapped = ")(input, running_mean, running_var,", ")(input, running_var, running_mean,"
    assert slots_broken("BatchNormFwdOp", in_order, swapped) == {"S16"}
    assert slots_broken("BatchNormFwdOp", CALL, f"        running_var = running_var.contiguous()\n{CALL}") == {"S16"}


@pytest.mark.parametrize(
    ("file", "old", "message"),
    [
        (0, "from tilefoundry.library.ops.scan.cumsum import CumsumFwdOp", "scan/__init__.py must import it from"),
        (0, "# --- OnePassScanKernel ops ---", "under a grouping comment"),
        (0, '"CumsumFwdOp",', "scan/__init__.py must list it in __all__"),
        (1, "    CumsumFwdOp,", "scan.py must import it from"),
        (1, '"CumsumFwdOp",', "scan.py must list it in __all__"),
    ],
)
def test_an_op_must_be_registered_twice(file, old, message):
    texts = [(ROOT / name).read_text(encoding="utf-8") for name in ("ops/scan/__init__.py", "scan.py")]
    texts[file] = texts[file].replace(old, "")
    found = check_registration(entries()["CumsumFwdOp"], *texts)
    assert found[0].slot == "S20"
    assert message in found[0].message


def command(*args):
    return CliRunner().invoke(main, ["library", *args])


def test_list_prints_the_ops_or_a_family():
    listed = json.loads(command("list", "--json").output)["ops"]
    assert [op["name"] for op in listed] == list(entries())
    (softmax,) = (op for op in listed if op["name"] == "SoftmaxFwdOp")
    assert {"name": "dim", "type": ["int"], "kw_only": False, "default": -1} in softmax["params"]
    assert command("list", "scan").output.splitlines()[1].split()[0] == "CumsumFwdOp"
    assert command("list", "scam").exit_code == 2


def test_new_never_overwrites_and_needs_an_entry(tmp_path):
    assert command("new", "SoftmaxFwdOp", "--into", str(tmp_path)).exit_code == 0
    (own := op_path(entries()["SoftmaxFwdOp"], tmp_path)).write_text("mine")
    again = command("new", "SoftmaxFwdOp", "--into", str(tmp_path))
    assert (again.exit_code, own.read_text()) == (1, "mine")
    assert "exists already" in again.output
    assert "did you mean 'SoftmaxFwdOp'" in command("new", "SoftmaxOp").output


def test_a_new_entry_becomes_an_op_that_passes_the_checks_and_runs(tmp_path):
    library = shutil.copytree(ROOT.parent, tmp_path / "tilefoundry") / "library"
    with (library / "manifest/scan.toml").open("a", encoding="utf-8") as manifest:
        manifest.write('[TwiceFwdOp]\nlike = "scan"\nsummary = "Twice the input."\nref_api = "torch.mul"\n')
    (library / "ops/scan/stray.py").touch()

    def python(*args):
        env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(programs.ROOT)])}
        return subprocess.run(
            [sys.executable, *args], env=env, capture_output=True, text=True, timeout=120, check=False
        )

    before = python("-m", "tilefoundry", "library", "check")
    assert before.returncode == 1
    assert "TwiceFwdOp: S6: it has no file" in before.stdout
    assert "scan/stray.py: S6: the manifest has no entry" in before.stdout
    (library / "ops/scan/stray.py").unlink()
    assert python("-m", "tilefoundry", "library", "new", "TwiceFwdOp").returncode == 0
    after = python("-m", "tilefoundry", "library", "check", "--json")
    assert (after.returncode, json.loads(after.stdout)["violations"]) == (0, [])

    kernel = library / "kernels/twice_fwd.py"
    kernel.write_text(kernel.read_text().replace("raise NotImplementedError(", "return input * 2  # "))
    script = """
import numpy
from tests.support import toy_backend
from tilefoundry.library.scan import TwiceFwdOp
from tilefoundry.plugins import current_manager

current_manager().register(toy_backend, "toy")
print(TwiceFwdOp(target="toy")(numpy.ones(2, "float32")))
"""
    assert python("-c", script).stdout == "[2. 2.]\n"
