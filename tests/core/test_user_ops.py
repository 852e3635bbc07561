"""What `@register_op` refuses. That users' ops compile is in the backend suite."""

import numpy as np
import pytest

import tilefoundry
from tests.support.programs import program, random_array
from tilefoundry import Mesh, Partial, TensorType, TileFoundryError
from tilefoundry.dsl import Op, register_alias, register_op, tf
from tilefoundry.ir.structured import StructuredForm, axes_over
from tilefoundry.testing import _user_ops as user_ops

X = random_array((6,))


def made(**methods):
    """Registers `tf.mine`, whose type rule and reference are the identity unless `methods` has others."""
    plain = {"infer": lambda self, x: x, "reference": lambda self, x: x}
    return register_op("mine")(type("Mine", (Op,), plain | methods))


def form(body):
    def structure(self, x, result):
        axes = axes_over(result.shape)
        return StructuredForm(axes, body(x, *axes))

    return structure


def test_a_missing_piece_or_a_taken_name_fails_at_registration():
    with pytest.raises(TileFoundryError, match="does not define structure or expand"):
        made()
    with pytest.raises(TileFoundryError, match=r"'relu' is registered by 'tilefoundry.*' and by 'tests"):
        register_alias("relu")(lambda x: x)
    with pytest.raises(TileFoundryError, match="subclass of Op"):
        register_op(user_ops.leaky_relu)


def test_a_notebook_cell_may_register_its_op_again():
    made(expand=lambda self, x: x)
    made(expand=lambda self, x: -x, reference=lambda self, x: -x)
    np.testing.assert_array_equal(program(tf.mine, X)(X), -X)


@pytest.mark.parametrize(
    "methods, message",
    [
        ({"expand": lambda self, x: x[1:]}, "its expansion is"),
        ({"expand": lambda self, x: None}, "returns nothing"),
        ({"expand": lambda self, x: tf.mine(x)}, "never ends"),
        ({"expand": lambda self, x: x, "infer": lambda self, x: x.shape}, "its type rule gave"),
        ({"structure": lambda self, x, result: x[0]}, "StructuredForm"),
        ({"structure": lambda self, x, result: StructuredForm((), x[0])}, "do not cover"),
        ({"structure": form(lambda x, i: x[i, i])}, "has 1 axes"),
        ({"structure": form(lambda x, i: x[i]), "infer": lambda self, x: TensorType((6,), "i32")}, "computes f32"),
    ],
)
def test_an_op_is_held_to_its_own_type_rule(methods, message):
    made(**methods)
    with pytest.raises(TileFoundryError, match=f"(?s)mine: .*{message}"):
        program(tf.mine, X)


@pytest.mark.parametrize("reference", [lambda self, x: x[1:], lambda self, x: (x, x), lambda self, x: None])
def test_a_reference_is_held_to_the_type_rule(reference):
    made(expand=lambda self, x: x, reference=reference)
    with pytest.raises(TileFoundryError, match="mine"):
        program(tf.mine, X)(X)


def test_a_form_cannot_read_out_of_range(target):
    made(structure=form(lambda x, i: x[i + 1]))
    with pytest.raises(TileFoundryError, match="mine: the index 6 is out of range"):
        tilefoundry.compile(program(tf.mine, X), target=target)(X)


def test_layouts_pass_through_a_users_form():
    user_ops.register()
    split = (4, 8 @ Mesh("core", (2,)))
    function = program(lambda a: tf.distances(*[tf.reshard(a, split)] * 2), (4, 8))
    assert function.return_type.layout.attrs == (Partial("sum"),)
