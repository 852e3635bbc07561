"""Replaces each instruction call by what its dispatch callback makes of it."""

from __future__ import annotations

import attrs

from tilefoundry.ir.tile import DispatchContext, TensorCall
from tilefoundry.ir.tir.builder import Names
from tilefoundry.ir.tir.prim_function import PrimFunction
from tilefoundry.ir.tir.stmts import Stmt
from tilefoundry.ir.visitor import rewrite_stmts, walk_stmts
from tilefoundry.passes.pass_base import Pass, PassContext
from tilefoundry.passes.products import LoweredFunction
from tilefoundry.plugins import current_manager
from tilefoundry.target import Target
from tilefoundry.utils.errors import CompileError, InternalError


def _dispatch_function(function: PrimFunction, target: Target) -> PrimFunction:
    callbacks = current_manager().registry("dispatch callback")
    fresh_name = Names(suffix="_x")  # no earlier pass makes such names

    def dispatch(call: Stmt) -> Stmt | None:
        if not isinstance(call, TensorCall):
            return None
        if call.scope.backend != target.backend:
            raise CompileError(f"{call.name} runs in {call.scope}, which the {target.backend} backend does not have")
        result = callbacks[call.name](call, DispatchContext(call.name, target, call.scope, fresh_name))
        if not isinstance(result, Stmt) or any(isinstance(each, TensorCall) for each in walk_stmts(result)):
            raise InternalError(f"the lowerer of {call.name} must return a statement with no instruction calls in it")
        return result

    return attrs.evolve(function, body=rewrite_stmts(function.body, dispatch))


def dispatch_instructions(lowered: LoweredFunction, context: PassContext) -> LoweredFunction:
    return lowered.map_functions(lambda function: _dispatch_function(function, context.target))


DISPATCH_INSTRUCTIONS = Pass("dispatch_instructions", dispatch_instructions, LoweredFunction.show)
