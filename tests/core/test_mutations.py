"""Mutated source gives our own error, or a right program."""

import inspect
import random

import numpy as np
import pytest

import tilefoundry
from tests.support.mutations import defined, mutated
from tests.support.programs import assert_matches, assert_round_trip, inputs_for
from tests.support.random_programs import for_random_programs
from tilefoundry import TileFoundryError
from tilefoundry.ir.core.expr import Expr
from tilefoundry.ir.types.dim import bounds_of, highest
from tilefoundry.ir.visitor import walk_exprs
from tilefoundry.testing import _prim_programs as prim_programs
from tilefoundry.testing._programs import specs_of
from tilefoundry.utils.errors import CompileError, IndexRangeError, InternalError, ProgramError

TRIES = 12


def outcome(run, arrays):
    """The results, or the type of the error."""
    try:
        return run(*arrays)
    except TileFoundryError as error:
        assert not isinstance(error, InternalError), error
        return type(error)


def is_small(function):
    """Whether its tensors and its loops are of a size that a test can run."""
    sizes = [getattr(node, "stop", getattr(node.type, "size", 0)) for node in walk_exprs([function.body])]
    declared = [size for param in function.params for size in (param.type.size, *param.type.shape)]
    return all(bounds_of(size)[0] >= 0 for size in declared) and all(
        isinstance(size, Expr) or highest(size) < 50_000 for size in sizes + declared
    )


def assert_right(target, function, sizes):
    arrays = inputs_for(specs_of(function), sizes)
    expected = outcome(assert_round_trip(function), arrays)
    found = outcome(lambda *args: tilefoundry.compile(function, target=target)(*args), arrays)
    if isinstance(found, type):
        assert found is expected or (found is CompileError and isinstance(expected, type))
    elif expected is not IndexRangeError:  # a kernel does not compute what no result needs
        with np.errstate(all="ignore"):
            assert_matches(found, expected, 1e-2)


def test_a_mutated_func_is_refused_or_right(target, request):
    accepted, refused = [], []

    def mutate(example):
        dice = random.Random(example.text)
        for text in (mutated(example.text, dice) for _ in range(TRIES)):
            print(text)  # pytest shows it if the test fails
            function = (defined(text) or {}).get("program")
            (accepted if function else refused).append(text)
            if function and function._ops and is_small(function):
                assert_right(target, function, example.sizes[1])

    for_random_programs(request.config.getoption("--programs") or 30, 1, mutate)
    assert len(accepted) > 20 and len(refused) > 100


@pytest.mark.parametrize("name", prim_programs.PROCEDURES)
def test_a_mutated_prim_func_is_refused_or_lowers(target, request, name):
    whole, dice = inspect.getsource(prim_programs), random.Random(name)
    own = "@prim_func\n" + whole[whole.index(f"def {name}(") :].split("\n\n\n")[0].strip() + "\n"
    header = "from __future__ import annotations\nfrom tilefoundry.testing._prim_programs import *\n"
    refused = 0
    for text in (mutated(header + own, dice) for _ in range(request.config.getoption("--programs") or 30)):
        print(text)  # pytest shows it if the test fails
        names = defined(text)
        refused += names is None
        try:
            assert names is None or tilefoundry.lower(assert_round_trip(names[name]), target=target).source
        except (CompileError, ProgramError):
            refused += 1
    assert refused
