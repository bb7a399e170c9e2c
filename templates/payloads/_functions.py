"""Finds the parameters that a model fills, in a function or in a framework's tool.

A framework is looked up and never imported: whoever uses its classes has imported it.
"""

import copy
import dataclasses
import inspect
import sys
from collections.abc import Iterator
from functools import partial
from types import SimpleNamespace, UnionType
from typing import (
    Annotated,
    Any,
    NamedTuple,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

# The classes that mark a parameter as the framework's to fill, by module.
_INJECTED = {
    "pydantic_ai": ["RunContext"],
    "langchain_core.tools": ["InjectedToolArg"],  # InjectedState and others extend it.
    "langchain_core.runnables": ["RunnableConfig"],
    "langgraph.prebuilt": ["ToolRuntime"],
}
_BY_KEYWORD = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY

_Field = tuple[str, Any, Any]
"""The name, the type and the default of a parameter."""


class Function(NamedTuple):
    parameters: type
    """A dataclass, which every library can handle."""

    docstring: str
    name: str | None = None
    """What a framework calls it."""


def function_of(target: Any) -> Function | None:
    """Return None for a type."""
    if _is_instance(target, "langchain_core.tools", "BaseTool"):
        fields = _fields_of_model(target.tool_call_schema)
        return Function(_dataclass(fields), target.description, target.name)
    if _is_instance(target, "pydantic_ai", "Tool"):
        function = _plain_function(target.function)
        # Its own description, unless one was given, has the docstring's as XML.
        is_given = target.description != target.function_schema.description
        docstring = target.description if is_given else function.docstring
        return Function(function.parameters, docstring, target.name)
    is_type = isinstance(target, type) or get_origin(target) or not callable(target)
    if is_type or hasattr(target, "__supertype__"):  # The latter is a NewType.
        return None
    return _plain_function(target)


def _plain_function(function: Any) -> Function:
    inner, bound = inspect.unwrap(function), set[str]()
    while isinstance(inner, partial):
        bound.update(inner.keywords)
        inner = inspect.unwrap(inner.func)
    routine = inner if inspect.isroutine(inner) else inspect.unwrap(inner.__call__)
    names = getattr(routine, "__globals__", {})
    fields: list[_Field] = []
    for name, parameter in inspect.signature(function).parameters.items():
        hint = None if name in bound else _hint(name, parameter.annotation, names)
        if name in bound or _is_injected(hint):
            continue
        if hint is parameter.empty or parameter.kind not in _BY_KEYWORD:
            raise TypeError(
                f"its parameter {name} must have a type, and take a keyword; a"
                " decorator must use functools.wraps"
            )
        fields.append((name, hint, parameter.default))
    docstring = inspect.cleandoc(routine.__doc__ or inner.__doc__ or "")
    return Function(_dataclass(fields), docstring)


def _hint(name: str, annotation: Any, names: dict[str, Any]) -> Any:
    """Resolve one postponed annotation. A framework's may name what is not imported."""
    holder = SimpleNamespace(__annotations__={name: annotation})
    missing: dict[str, Any] = {}
    while True:
        try:
            hint = get_type_hints(holder, names, missing, include_extras=True)[name]
        except NameError as error:
            if error.name is None or error.name in missing:
                raise
            is_context = any(error.name in it for it in _INJECTED.values())
            missing[error.name] = _Context if is_context else _Missing
            continue
        if missing and not _is_injected(hint):
            raise TypeError(
                f"the type of its parameter {name} needs {', '.join(missing)};"
                " import that outside `if TYPE_CHECKING`"
            )
        return hint


class _Missing:
    """Stands for a name that only type checkers import."""

    def __class_getitem__(cls, arguments: object) -> type:
        return cls


class _Context(_Missing):
    """The same, for a framework's class."""


def _is_injected(hint: Any) -> bool:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Annotated, Union, UnionType):
        return any(map(_is_injected, arguments))
    mark: Any = origin or hint
    ancestors = (mark if inspect.isclass(mark) else mark.__class__).__mro__
    marks = (_loaded(module, it) for module, names in _INJECTED.items() for it in names)
    return any(each in ancestors for each in (_Context, *marks))


def _fields_of_model(model: Any) -> Iterator[_Field]:
    """LangChain has left the injected parameters out of this pydantic model."""
    if not hasattr(model, "model_fields"):
        raise TypeError(
            "its args_schema is no pydantic model; give that schema instead"
        )
    for name, field in model.model_fields.items():
        default = field.get_default(call_default_factory=True)
        hint = _annotated(field.annotation, [*field.metadata, field.description or ""])
        yield name, hint, inspect.Parameter.empty if field.is_required() else default


def _dataclass(fields: Iterator[_Field] | list[_Field]) -> type:
    stated = [
        (name, _or_none(hint) if _is_none(default) else hint, _as_default(default))
        for name, hint, default in fields
    ]
    return dataclasses.make_dataclass("Parameters", stated, kw_only=True)


def _or_none(hint: Any) -> Any:
    """A function takes its own default, so `city: str = None` takes None."""
    inner, *notes = get_args(hint) if get_origin(hint) is Annotated else [hint]
    if type(None) in get_args(inner):
        return hint
    # Other notes, such as bounds and validators, are not meant for None.
    of_field = [it for it in notes if isinstance(it, str) or _is_pydantic_field(it)]
    of_value = [it for it in notes if it not in of_field]
    return _annotated(_annotated(inner, of_value) | None, of_field)


def _is_none(default: Any) -> bool:
    return (default.default if _is_pydantic_field(default) else default) is None


def _is_pydantic_field(value: object) -> bool:
    return _is_instance(value, "pydantic.fields", "FieldInfo")


def _annotated(hint: Any, notes: list[Any]) -> Any:
    annotated: Any = Annotated  # A type checker takes no variables in its brackets.
    return annotated[hint, *notes] if notes else hint


def _as_default(default: Any) -> Any:
    if default is inspect.Parameter.empty:
        return dataclasses.field()
    if default.__class__.__hash__ is None:  # A dataclass refuses a mutable default.
        return dataclasses.field(default_factory=partial(copy.deepcopy, default))
    return default


def _is_instance(value: object, module: str, name: str) -> bool:
    return isinstance(value, _loaded(module, name) or ())


def _loaded(module: str, name: str) -> Any:
    return getattr(sys.modules.get(module), name, None)
