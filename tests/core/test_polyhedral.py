"""`extract`, against brute force: every relation is enumerated, and the points are run one by one in their order."""

import itertools

import islpy as isl
import numpy as np
import pytest

from tests.support.programs import imported, program
from tests.support.random_programs import for_random_programs
from tilefoundry import DimVar, func
from tilefoundry.analysis import AnalysisError, extract
from tilefoundry.dsl import Tensor, tf
from tilefoundry.evaluator import evaluate
from tilefoundry.testing import _loop_programs as loop_programs

N = DimVar("n", 1, 100)


def points(of):
    """Every point of an isl set, as a tuple."""
    found, dims = [], range(of.dim(isl.dim_type.set))
    of.foreach_point(found.append)
    return [tuple(point.get_coordinate_val(isl.dim_type.set, n).to_python() for n in dims) for point in found]


def pairs(relation):
    split = relation.dim(isl.dim_type.in_)
    return {(each[:split], each[split:]) for each in points(relation.wrap())}


def run_points(graph):
    """Each point of each statement, in time, with the elements that it reads and writes."""
    steps = []
    for statement in graph.statements:
        touched = {point: ([], []) for point in points(statement.domain)}
        for side, accesses in enumerate((statement.reads, statement.writes)):
            for access in accesses:
                for point, element in pairs(access.relation):
                    touched[point][side].append((access.tensor, element))
        steps += [(time, statement.name, point, *touched[point]) for point, time in pairs(statement.time)]
    assert len({step[0] for step in steps}) == len(steps)
    return [step[1:] for step in sorted(steps)]


@func
def two_back(x: Tensor[(5, 3), "f32"], a: Tensor[(3,), "f32"], b: Tensor[(3,), "f32"]):
    for i in range(5):
        a, b = b, a + x[i]
    return a


@func
def rows_in_turn(x: Tensor[(4, 3), "f32"], out: Tensor[(4, 3), "f32"]):
    for i in range(1, 4):
        for j in range(i):
            out = tf.insert_slice(out, (out[j] * x[i])[None], (i, 0))
    return out


PROGRAMS = {
    "matmul": program(lambda a, b: a @ b, (2, 3, 4), (4, 2)),
    "views": program(lambda x, y: tf.reshape(tf.transpose(x, (1, 0)), (2, 6))[:, 1::2] * y, (3, 4), (3,)),
    "pad and concat": program(lambda x, y: tf.concat(tf.pad(x, (1, 0), (0, 2)), y, axis=0) + 1, (2, 2), (1, 4)),
    "conv2d": program(lambda x, w, b: tf.conv2d(x, w, b, 2, 0, 1, 2), (1, 4, 5, 3), (2, 2, 2, 2), (2,)),
    "softmax": program(lambda x: tf.softmax(x, 0), (3, 4)),
    "attention": program(tf.attention, (1, 2, 2, 2), (1, 1, 3, 2), (1, 1, 3, 2)),
    "cumsum": program(lambda x: tf.cumsum(x, 1), (2, 5)),
    "repeat": program(lambda x: tf.repeat_interleave(x, 3, 1)[:, ::-2] * 2, (2, 4)),
    "insert_slice": program(lambda x, y: tf.insert_slice(x, y * 2, (1, 2)) + 1, (3, 5), (2, 2)),
    "two back": two_back,
    "rows in turn": rows_in_turn,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_relations_carry_a_nan_just_where_the_evaluator_does(name):
    function = PROGRAMS[name]
    graph, origins = extract(function), {}
    for _, _, reads, writes in run_points(graph):
        assert all(each in origins or graph.tensors[each[0]].is_argument for each in reads)
        origins |= dict.fromkeys(writes, frozenset().union(*(origins.get(each, {each}) for each in reads)))
    (result,) = (each.name for each in graph.tensors.values() if each.is_result)
    for number, param in enumerate(function.params):
        for element in np.ndindex(param.type.shape):
            arrays = [np.ones(each.type.shape, "f4") for each in function.params]
            arrays[number][element] = np.nan
            expected = np.isnan(evaluate(function, *arrays)).ravel()
            shape = graph.tensors[result].shape
            assert [(param.name, element) in origins[result, at] for at in np.ndindex(shape)] == expected.tolist()


def assert_footprints_agree(graph, statement, touched):
    """For the whole domain, and for a tile given by sizes and ranges. `touched` has each point's elements."""
    for tile in ({}, dict(zip(statement.dims, itertools.cycle((2, range(1, 4))), strict=False))):
        spans = [tile.get(dim, 10**6) for dim in statement.dims]
        spans = [range(each) if isinstance(each, int) else each for each in spans]
        elements = set()
        for point, own in touched.items():
            if all(at in span for at, span in zip(point, spans, strict=True)):
                elements.update(own)
        footprint = graph.footprint(statement, tile)
        assert footprint == {tensor: sum(name == tensor for name, _ in elements) for tensor in footprint}
        assert sum(footprint.values()) == len(elements)


def assert_agrees_with_enumeration(graph):
    last_writers, flow, touched = {}, set(), {}
    for name, point, reads, writes in run_points(graph):
        flow |= {(*last_writers[each], name, point) for each in reads if each in last_writers}
        last_writers |= dict.fromkeys(writes, (name, point))
        touched.setdefault(name, {})[point] = reads + writes
    assert flow == {(each.source, a, each.sink, b) for each in graph.dependences for a, b in pairs(each.relation)}
    for each in graph.dependences:
        for number, distance in enumerate(each.distances.values()):
            steps = {b[number] - a[number] for a, b in pairs(each.relation)}
            assert distance == (steps.pop() if len(steps) == 1 else None)
    for statement in graph.statements:
        for number, dim in list(enumerate(statement.dims))[len(statement.loops) :]:
            moves = any(a[number] != b[number] for source, a, sink, b in flow if source == sink == statement.name)
            assert (dim in graph.parallel_dims(statement)) != moves
        assert_footprints_agree(graph, statement, touched.get(statement.name, {}))


@pytest.mark.parametrize("name", PROGRAMS)
def test_dependences_and_footprints_are_those_of_the_points(name):
    assert_agrees_with_enumeration(extract(PROGRAMS[name]))


@pytest.mark.parametrize("function", [*loop_programs.LOOPS[:5], loop_programs.windows])
def test_loops_agree_with_enumeration(function):
    assert_agrees_with_enumeration(extract(function, dims=dict.fromkeys(function.dim_vars, 3)))


def test_random_programs_agree_with_enumeration(request):
    checked = []

    def check(example):
        function = imported(example.text)["program"]
        graph = extract(function, dims=dict.fromkeys(function.dim_vars, 2))
        accesses = (access for each in graph.statements for access in each.reads + each.writes)
        assert graph.flow.domain().is_subset(graph.domain)
        if any(each.data_dependent for each in (*accesses, *graph.statements)):
            return
        if sum(each.domain.count_val().to_python() for each in graph.statements) < 2000:
            assert_agrees_with_enumeration(graph)
            checked.append(example)

    for_random_programs(request.config.getoption("--programs") or 40, 0, check)
    assert len(checked) >= 8


def test_a_product_is_parallel_but_for_its_depth():
    graph = extract(program(lambda a, b: a @ b, (4096, 1024), (1024, 512)))
    (statement,) = graph.statements
    i, j, k = statement.dims
    assert graph.domain == isl.UnionSet("{ S0[i, j, k] : 0 <= i < 4096 and 0 <= j < 512 and 0 <= k < 1024 }")
    assert graph.parallel_dims("S0") == (i, j) and graph.dependences[0].distances == {i: 0, j: 0, k: 1}
    assert list(graph.footprint("S0", {i: 64, j: 32, k: 8}).values()) == [64 * 8, 8 * 32, 64 * 32]
    assert f"S0: matmul, parallel in ({i}, {j})" in str(graph)


def test_a_loop_carries_its_values_one_trip_on():
    graph = extract(two_back)
    assert {each.span.file for each in graph.statements if each.op == "add"} == {__file__}
    carried = [each for each in graph.dependences if each.is_carried]
    assert carried and all(list(each.distances.values()) == [1] for each in carried)
    inside = [each for each in graph.statements if each.loops]
    assert inside and all(graph.parallel_dims(each) == each.dims[1:] for each in inside)


def test_an_index_from_data_is_marked_and_may_be_anywhere():
    graph = extract(program(lambda table, ids: tf.gather(table * 2, ids, 0) + 1, (1000, 8), ((5,), "i32")))
    reads = {each.tensor: each for each in graph.statements[1].reads}
    table = graph.statements[0].writes[0].tensor
    assert reads[table].data_dependent and not reads["p1"].data_dependent
    assert len(pairs(reads[table].relation)) == 5 * 8 * 1000 and graph.footprint("S1")[table] == 5 * 8
    assert [each.exact for each in graph.dependences if each.tensor == table] == [False]
    assert "(data-dependent)" in str(graph)


def test_entries_of_an_indexed_sum_may_depend_on_each_other():
    graph = extract(program(lambda x, ids, y: tf.index_add(x, ids, y, 0), (9, 4), ((3,), "i32"), (3, 4)))
    statement = graph.statements[-1]
    assert statement.writes[0].data_dependent and graph.parallel_dims(statement) == statement.dims[1:]


def test_sizes_that_are_not_fixed_are_parameters():
    graph = extract(program(lambda x: x[1:] + x[:-1], (N,)))
    assert graph.domain == isl.UnionSet("[n] -> { S0[i] : 0 <= i < n - 1 and n < 100 }")
    with pytest.raises(AnalysisError, match="depends on n"):
        graph.footprint("S0")
    counted = extract(loop_programs.counted_by_the_data, dims={"n": 4})
    assert any(each.is_carried for each in counted.dependences) and "count" in str(counted.domain)
    assert {len(each.loops) for each in counted.statements if each.data_dependent} == {2}


def test_names_that_isl_reserves_are_changed():
    source = """from tilefoundry import func
from tilefoundry.dsl import Tensor
@func
def f(floor: Tensor[(2,), "f32"], S0: Tensor[(2,), "f32"], größe: Tensor[(2,), "f32"]):
    return floor + S0 * größe"""
    graph = extract(imported(source)["f"])
    assert list(graph.tensors)[:3] == ["floor_", "S0", "gr__e"] and graph.statements[0].name == "S0_"


def test_mistakes_are_explained():
    graph = extract(PROGRAMS["matmul"])
    for attempt, message in (
        (lambda: extract(program(lambda x: tf.reshape(x, (4, N)) * 2, (N, 4))), "not affine.*\n.*fix n with dims="),
        (lambda: graph.footprint("S9"), "no statement 'S9'"),
        (lambda: graph.footprint("S0", {"row": 2}), "no dim 'row'"),
        (lambda: graph.footprint("S0", {"i0": range(0, 4, 2)}), "step is 1"),
    ):
        with pytest.raises(AnalysisError, match=message):
            attempt()
