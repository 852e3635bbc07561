"""Live capacity, unwritten memory, and what may be added to in PSUM."""

import pytest

from tests.trn.simulator.kernels import check_result, check_rule, kernel, rows, timeline
from tilefoundry_trn.simulator import SimulatorError


@rows(r"""
a, b = sb(1, 200000, dtype=u8), sb(1, {12728|12729}, dtype=u8); stored(a)
    => 2 tiles are live once .* they need 212729 bytes of each partition, and the capacity of SBUF is 212728
{trn2|trn1}: a, b = sb(1, 25000), sb(1, 25000); stored(a) => the capacity of SBUF is 179960
a = sb(1, 30000); b = sb(1, 30000); stored({b|a}) => 2 tiles are live
a, b = sb(1, 30000), new(1, 30000); {memset(a, 0)|tensor_copy(b, a)} => 2 tiles are live
a = sb(1, 30000, address=(0, 0)); b = sb(1, {20000|30000}); stored(a) => the capacity of SBUF
tiles = [ps(1, 512) for _ in range({8|9})]; [stored(each) for each in tiles]
    => they need 9 banks, and the capacity of PSUM is 8
tiles = [ps(1, 1) for _ in range({8|9})]; [stored(each) for each in tiles] => they need 9 banks
tiles = [ps(1, {1024|1025}) for _ in range(3)]; [stored(each) for each in tiles] => they need 9 banks
""")
def test_capacity_counts_what_is_live(left, right):
    check_rule(left, right)


def test_a_tile_is_live_from_its_first_write_to_its_last_use():
    in_turn = "for tile in [new(1, 40000) for _ in range(20)]: memset(tile, 0); stored(tile)"
    assert timeline(in_turn).peak_bytes == {"sbuf": 160000, "psum": 0}
    assert timeline("for _ in range(20): ps(1, 513)").peak_bytes == {"sbuf": 2052, "psum": 4096}
    stacked = "a, b = sb(64, 40000, address=(0, 0)), sb(64, 40000, address=(64, 0)); sb(1, 1); stored(a)"
    assert timeline(stacked).peak_bytes["sbuf"] == 160004


def test_an_overflow_points_at_the_write_that_causes_it():
    with pytest.raises(SimulatorError, match=r"sbuf tensor 'late'(?s:.*)memset\(b, 0\)"):
        kernel("a, b = sb(1, 30000), new(1, 30000, name='late')\nmemset(b, 0)\nstored(a)")()


@rows(r"""
stored({sb|new}(4, 4)) => 16 of the 16 elements of src, from \[0, 0\], are unwritten memory of the sbuf tensor
t = new(4, 4); memset(t[:, :3], 0); stored(t[:, :{3|4}]) => 4 of the 16 elements of src, from \[0, 3\]
t = new(4, 4); memset(t[:3], 0); nl.exp(t[:{3|4}]) => elements of data, from \[3, 0\], are unwritten
t = new(4, 4); memset(t[:, ::2], 0); stored(t[:, {0|1}::2]) => are unwritten memory
t = new(4, 4); memset(t[:, ::2], 0); {memset(t[:, 1::2], 0)|memset(t[:, ::2], 0)}; stored(t) => are unwritten
t = new(4, 1); memset(t.view(u8)[:, :{4|3}], 0); stored(t) => are unwritten memory
nl.copy({ps(4, 4)|new(4, 4, buffer=nl.psum)}) => unwritten memory of the psum tensor
nl.load({hbm(4, 4)|new(4, 4, buffer=nl.hbm)}) => unwritten memory of the private_hbm tensor
t = new(4, 4, buffer=nl.shared_hbm); t[:{4|3}] = 0; return t => 4 of the 16 elements of the output, from \[3, 0\]
nc_matmul(ps(4, 4), sb(4, 4), {sb|new}(4, 4)) => elements of moving
tensor_scalar(new(4, 4), sb(4, 4), nl.add, {sb|new}(4, 1)) => elements of operand0
nl.load(hbm(4, 4).vector_select(0, {sb|new}(4, 1, dtype=i32))) => elements of the index
t = new(4, 4, buffer=nl.hbm); t[1] = 0; nl.load(t.vector_select(0, sb(2, 1, dtype=i32, value={1|2}))) => unwritten
t = new(2, 4); dma_copy(t, hbm(4, 4).vector_select(0, sb(2, 1, dtype=i32, value={3|4})), oob_mode=oob_mode.skip);
    stored(t) => are unwritten memory
t = new(4, 4); tensor_copy_predicated(t, 1.0, sb(4, 4, dtype=u8, value={1|0})); stored(t) => are unwritten memory
# Tiles that are placed by hand.
a = sb(4, 4, address=(0, 0)); sb(4, 4, address=(0, {16|12})); stored(a) => 4 of the 16 .* were overwritten
a = sb(64, 4, address=(0, 0)); sb(4, 4, address=({64|32}, 0)); stored(a) => from \[32, 0\], were overwritten
a = sb(4, 4, address=(0, 0)); b = sb(4, 4, address=(0, 0)); stored({b|a}) => shares its address with
a = sb(4, 4, address=(0, 0)); memset(new(4, 4, address=(0, 0))[:, ::2], 0); stored(a[:, {1|0}::2]) => overwritten
a = sb(4, 4, address=(0, 0)); memset(new(4, 8, address=(0, 0))[:, {4|3}:], 0); stored(a) => were overwritten
# Accumulators.
t = sb(4, 4); activation(t, nl.exp, t, None, 1.0, nl.add, sb(4, 1), reduce_cmd.{reset_reduce|reduce})
    => the scalar engine's accumulators are unwritten
t = sb(64, 4); activation(t[:32], nl.exp, t[:32], reduce_cmd=reduce_cmd.reset); t = t[{:32|32:}];
    activation(t, nl.exp, t, reduce_res=sb(32, 1)) => accumulators are unwritten
t, on = sb(4, 4), sb(4, 4, dtype=u8); select_reduce(t, on, t, 0.0, None, reduce_cmd.reset);
    select_reduce(t, on, t, 0.0, None, reduce_cmd.{reduce|idle}); select_reduce(t, on, t, 0.0, None, reduce_cmd.reduce)
    => the vector engine's accumulators are unwritten
""")
def test_a_read_of_what_has_no_value_is_reported(left, right):
    check_rule(left, right)


@rows(r"""
nc_matmul(new(4, 4, buffer=nl.psum), t, t, accumulate={False|True}) => adds to PSUM that no matmul has started
nc_matmul(nl.zeros((4, 4), f32, nl.psum), t, t, accumulate={None|True}) => undefined even after a memset
a = nl.matmul(t, t); {tensor_copy(t, a)|tensor_copy(a, t)}; nc_matmul(a, t, t, accumulate=True) => no matmul has
a = ps(4, 8); nc_matmul(a[:, :4], t, t); nc_matmul(a[:, {:4|1:5}], t, t, accumulate=True) => no matmul has started
a = ps(4, 4, address=(0, 0)); nc_matmul(a, t, t); nc_matmul(ps(4, 4, address=(0, {2048|0})), t, t);
    nc_matmul(a, t, t, accumulate=True) => another tile has since been written at its address
""")
def test_only_a_matmul_starts_an_accumulation(left, right):
    check_rule(f"t = sb(4, 4); {left}", right)


def test_a_new_tile_at_a_used_address_starts_its_own_sum():
    check_result("for t in (y, x): out = new(6, 6, buffer=nl.psum, address=(0, 0)); nc_matmul(out, t, y)", "x.T @ y")
