"""Registering plugins, and the kernel families and instructions that they add."""

import os

import attrs
import numpy as np
import pytest

import tilefoundry
from tests.support.plugins import plugin
from tests.support.programs import ROOT, check, program, run_script
from tests.support.toy_backend import ToyTarget
from tilefoundry import DimVar, DType, TileFoundryError
from tilefoundry.dsl import tf
from tilefoundry.fusion.regions import RegionKind
from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.tile import Instruction, Operand, TensorCall, ThreadScope
from tilefoundry.ir.tir.memory import Buffer, Tile
from tilefoundry.ir.tir.tile_stmts import Mma
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.planning import (
    Candidate,
    CostEstimate,
    GemmGeometry,
    GemmPlan,
    MemoryUse,
    PlanMetrics,
    Refusal,
    TileFacts,
)
from tilefoundry.planning.general.contraction import GeneralContraction
from tilefoundry.plugins import Backend, PluginManager, using
from tilefoundry.target import resolve_target

SCOPE = ThreadScope("toy", "engine")
TILE = Tile(Buffer("x", DType.f32, StorageKind.SMEM), 0, (2, 2), (2, 1))


def test_a_subclass_of_a_target_inherits_no_registration():
    class Derived(ToyTarget):
        pass

    assert ToyTarget.for_device("chip").as_facts(TileFacts).lanes == 128
    with pytest.raises(TileFoundryError, match=r"no facts projection is registered for \(Derived, TileFacts\)"):
        Derived.for_device("chip").as_facts(TileFacts)


def test_a_duplicate_key_names_both_owners_and_changes_nothing(manager):
    with pytest.raises(TileFoundryError, match="registered by 'rival' and by 'toy'"):
        manager.register(plugin(targets=lambda registry: registry.backend(Backend("toy", ToyTarget, "other"))), "rival")
    assert resolve_target("toy").device.id == "toy.chip"


def test_an_incompatible_plugin_is_refused(manager):
    with pytest.raises(TileFoundryError, match="API version 99"):
        manager.register(plugin(api=99), "future")
    with pytest.raises(TileFoundryError, match="does not fit the hooks"):
        manager.register(plugin(kernals=lambda registry: None), "misspelt")


def test_target_classes_and_ops_belong_to_the_current_manager():
    @register_op("double")
    @attrs.frozen
    class Double(Op):
        def infer(self, x):
            return x

        def reference(self, x):
            return 2 * x

        def expand(self, x):
            return x + x

    check("toy", tf.double, (5,))
    assert tilefoundry.target.ToyTarget is ToyTarget
    with using(PluginManager(discover=False)):
        assert not hasattr(tf, "double")
        with pytest.raises(ImportError, match="no backend is installed"):
            from tilefoundry.target import ToyTarget as _  # noqa: F401
    with pytest.raises(TileFoundryError, match="does not define reference, structure or expand"):
        register_op("half")(type("Half", (Op,), {"infer": Double.infer}))


def test_a_broken_plugin_breaks_only_itself(tmp_path):
    sources = {
        "broken": "raise OSError('no driver')",
        "old": "tilefoundry_api_version = 0",
        "late": "from tilefoundry.plugins import hookimpl\ntilefoundry_api_version = 1\n"
        "@hookimpl\ndef tilefoundry_register_kernels(registry): raise KeyError('oops')",
        "toy": "from tests.support.toy_backend import *",
    }
    for name, source in sources.items():
        (tmp_path / f"{name}_plugin.py").write_text(source)
        (info := tmp_path / f"{name}-1.0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[tilefoundry]\n{name} = {name}_plugin\n")
    script = """
        import sys
        import tilefoundry
        from tilefoundry.cli import main
        from tests.support.programs import check
        assert "toy_plugin" not in sys.modules
        check("toy", lambda x: x + 1, (3,))
        try:
            tilefoundry.target.resolve_target("broken")
        except tilefoundry.TileFoundryError as error:
            print(error)
        main(["targets"])
    """
    output = run_script(tmp_path / "main.py", script, env=os.environ | {"PYTHONPATH": str(ROOT)})
    assert "'broken' is installed but broken: OSError: no driver" in output
    for line in (
        "old is broken: the plugin 'old' states plugin API version 0",
        "late is broken: its kernels hook",
        "toy:toy.chip",
    ):
        assert line in output


def test_the_pareto_set_is_kept_for_each_size_range(manager):
    class Tuned(GeneralContraction):
        name, kind = "tuned", RegionKind.CONTRACTION

        def size_breaks(self, target):
            return [4]

        def propose(self, region, target, sizes):
            if sizes.lowest >= 4:
                return Refusal("too many rows")
            offers = {3: (1, 50), 5: (2, 10), 7: (3, 20)}  # the last is dominated
            return [
                Candidate(
                    self,
                    GemmPlan(GemmGeometry(size, size, size, size)),
                    PlanMetrics(CostEstimate(cycles), MemoryUse(memory)),
                )
                for size, (cycles, memory) in offers.items()
            ]

    manager.register(plugin(kernels=lambda registry: registry.kernel_family(ToyTarget, Tuned())), "tuned")
    N = DimVar("n", 1, 20)
    check("toy", tf.matmul, (N, 8), (8, 9), sizes=({N: 3}, {N: 4}))
    regions = tilefoundry.lower(program(tf.matmul, (N, 8), (8, 9)), target="toy").regions
    few, many = (line for line in regions.splitlines() if "plan for" in line)
    assert "1 <= n <= 3: tuned" in few and "block_m=3" in few and few.endswith("best of 2")
    assert "4 <= n <= 19: general" in many


@pytest.mark.parametrize("bare", [False, True])
def test_instructions_are_selected_and_then_dispatched(manager, bare):
    scopes = []

    def lower(view, context):
        scopes.append(context.thread_scope)
        return Mma(view.acc, view.lhs, view.rhs, view.accumulate)

    operands = Operand("acc", "update"), Operand("lhs", "read"), Operand("rhs", "read"), Operand("accumulate", "scalar")
    instruction = Instruction("toy.tile.matmul", operands, (SCOPE,), lower)

    def register(registry):
        registry.thread_scope(SCOPE)
        if bare:
            registry.dispatch(instruction.name, instruction.dispatch)
        else:
            registry.instruction(instruction)
        registry.selector(
            ToyTarget,
            Mma,
            lambda stmt, target, fresh_name: TensorCall(
                instruction.name, attrs.astuple(stmt, recurse=False), "toy.engine"
            ),
        )

    manager.register(plugin(instructions=register), "instructions")
    check("toy", tf.matmul, (5, 8), (8, 9))
    assert set(scopes) == {SCOPE}


def test_a_call_is_validated_however_it_is_constructed(manager):
    fill = Instruction(
        "toy.tile.fill",
        (Operand("dst", "write"), Operand("spare", "workspace")),
        (SCOPE,),
        lambda view, context: context.unsupported("never"),
        {"value": float},
        lambda view: "the value must be finite" if not np.isfinite(view.value) else None,
    )

    def register(registry):
        registry.thread_scope(SCOPE)
        registry.instruction(fill)

    manager.register(plugin(instructions=register), "fill")
    call = fill(TILE, value=1.0, scope="engine")
    assert call.operands == (TILE, None)
    for construct, message in (
        (lambda: fill(TILE, value=np.inf), "must be finite"),
        (lambda: fill(TILE, value="1"), "must be a float"),
        (lambda: fill(3, value=1.0), "dst must be a tile"),
        (lambda: fill(TILE, value=1.0, scope="warp"), "no thread scope 'toy.warp'"),
        (lambda: attrs.evolve(call, scope=ThreadScope("other", "engine")), "runs in toy.engine"),
        (lambda: TensorCall(fill.name, (TILE,), SCOPE), "got 1 operands"),
    ):
        with pytest.raises(TileFoundryError, match=message):
            construct()
