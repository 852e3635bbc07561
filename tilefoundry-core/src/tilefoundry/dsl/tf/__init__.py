"""One function for each registered op. `import *` binds their bare names."""

from typing import Any as _Any

from tilefoundry.ir.core import op as _op
from tilefoundry.parser.scope import op_function as _op_function
from tilefoundry.utils import errors as _errors


class _UnknownOpError(_errors.ProgramError, AttributeError):
    pass


def __getattr__(name: str) -> _Any:
    if name == "__all__":
        return _op.op_names()
    schema = _op.find_op(name)
    if schema is None:
        raise _UnknownOpError(f"there is no op tf.{name}", fix=_errors.suggest(name, _op.op_names()))
    function = _op_function(name)
    function.__doc__ = schema.doc
    return function


def __dir__() -> list[str]:
    return _op.op_names()
