"""Functions, classes and commands as lines of text that are the same on every version of Python."""

import ast
import enum
import functools
import inspect
import textwrap
import typing

import attrs

_OPERATORS = "add sub mul truediv floordiv mod matmul pow and or xor"
_PROTOCOLS = "call getitem setitem class_getitem iter len contains enter exit neg invert array dlpack"
_SPECIAL = {f"__{side}{name}__" for name in _OPERATORS.split() for side in ("", "r")}
_SPECIAL |= {f"__{name}__" for name in _PROTOCOLS.split()}


def spelled(value):
    """A default or a constant, with no address and no order that depends on a hash."""
    if value is attrs.NOTHING or typing.get_origin(value) or " at 0x" in repr(value):
        return "..."
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, set | frozenset):
        return "{" + ", ".join(sorted(map(spelled, value))) + "}"
    if inspect.isclass(value) or inspect.isroutine(value):
        return value.__name__
    return repr(value)


class _Text(str):
    __repr__ = str.__str__


def signature(parameters):
    """Annotations are left out: no caller breaks when a type is renamed. So are private keywords."""
    bare = [
        each.replace(annotation=each.empty, default=_default(each))
        for each in parameters
        if not (each.kind is each.KEYWORD_ONLY and each.name.startswith("_"))
    ]
    return str(inspect.Signature(bare, __validate_parameters__=False))


def _default(parameter):
    return parameter.empty if parameter.default is parameter.empty else _Text(spelled(parameter.default))


def function_line(name, function, skip=0):
    return name + signature(list(inspect.signature(function).parameters.values())[skip:])


def _is_ours(cls):
    return cls.__module__.startswith("tilefoundry")


def class_lines(name, cls, public):
    """Its constructor, bases and members. What it inherits from a class in `public` is recorded there."""
    if issubclass(cls, enum.Enum):
        header = f"enum {name}: {', '.join(cls.__members__)}"
    elif issubclass(cls, tuple):
        header = "class " + function_line(name, cls.__new__, skip=1)
    else:
        is_own = inspect.isfunction(cls.__init__) and _is_ours(cls.__init__)
        header = "class " + (function_line(name, cls.__init__, skip=1) if is_own else name)
    bases = [base for base in cls.__mro__[1:] if base in public or base.__module__ == "builtins"]
    bases = [base for base in bases if base is not object and not any(base in each.__mro__[1:] for each in bases)]
    covered = {each for base in bases for each in base.__mro__}
    members = {}
    for owner in reversed(cls.__mro__):
        if _is_ours(owner) and owner not in covered:
            members |= _members(owner)
    if bases:
        header += f" < {', '.join(base.__name__ for base in bases)}"
    return [header, *(f"    {line}" for _, line in sorted(members.items()))]


def _members(cls):
    own = {name: getattr(value, "__func__", value) for name, value in vars(cls).items()}
    fields = [*inspect.get_annotations(cls), *_assigned_by(own.get("__init__"))]
    lines = {name: name for name in fields}
    for name, value in own.items():
        if inspect.isfunction(value):
            lines[name] = function_line(name, value, skip=not isinstance(vars(cls)[name], staticmethod))
        elif not isinstance(cls, enum.EnumType) or isinstance(value, property | functools.cached_property):
            lines[name] = name
    return {name: line for name, line in lines.items() if not name.startswith("_") or name in _SPECIAL}


def _assigned_by(constructor):
    if not inspect.isfunction(constructor) or constructor.__code__.co_filename.startswith("<"):  # generated
        return []
    nodes = ast.walk(ast.parse(textwrap.dedent(inspect.getsource(constructor))))
    stores = (node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store))
    return [node.attr for node in stores if ast.unparse(node.value) == "self"]


def command_lines(command, path):
    lines = [" ".join(path), *(f"    {_parameter_line(each)}" for each in command.params)]
    for name, child in sorted(getattr(command, "commands", {}).items()):
        lines += command_lines(child, (*path, name))
    return lines


def _parameter_line(parameter):
    info = parameter.to_info_dict()
    is_option, is_flag = info["param_type_name"] == "option", info.get("is_flag")
    words = [", ".join(info["opts"] + info["secondary_opts"]) if is_option else info["name"].upper()]
    if not is_flag:
        words.append("|".join(info["type"].get("choices", ())) or f"<{info['type']['name']}>")
    if info["required"]:
        words.append("required")
    if info["multiple"] or info["nargs"] < 0:
        words.append("repeats")
    if info["default"] not in (None, ()) and not (is_flag and not info["default"]):
        words.append(f"default {spelled(info['default'])}")
    return "  ".join(words)
