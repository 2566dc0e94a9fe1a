"""Reads the annotations of a tool's function, and of the classes that they name."""

import collections.abc
import dataclasses
import enum
import functools
import inspect
import sys
import types
import typing
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

from sandpool.model.signatures import Function, signature, unwrapped

NO_DEFAULT: Any = inspect.Parameter.empty
# What an annotation stands for. One that is "other" is left to msgspec, which knows numbers, dates, UUIDs and more.
Form = Literal["any", "pydantic", "alias", "choice", "union", "tuple", "list", "dict", "record", "other"]
_WRAPPERS = ("Required", "NotRequired", "ReadOnly", "Final")
_LISTS = (list, tuple, set, frozenset, collections.deque)


class Member(NamedTuple):
    """A parameter of a function, or a field of a class."""

    name: str
    annotation: Any
    is_required: bool
    default: Any = NO_DEFAULT
    kind: inspect._ParameterKind = inspect.Parameter.KEYWORD_ONLY


class Unresolved(NamedTuple):
    """Stands for an annotation that is text and cannot be evaluated, as when its class is local to a function."""

    why: str


def _resolved(annotation: Any, names: dict[str, Any]) -> Any:
    if annotation is inspect.Parameter.empty:
        return Any
    holder = types.SimpleNamespace(__annotations__={"it": annotation})
    try:
        return typing.get_type_hints(holder, names, {}, include_extras=True)["it"]
    except Exception as error:
        return Unresolved(str(error))


def _module_names(thing: object) -> dict[str, Any]:
    return getattr(sys.modules.get(getattr(thing, "__module__", "")), "__dict__", {})


def _global_names(function: Function) -> dict[str, Any]:
    inner = inspect.unwrap(unwrapped(function)[0])
    return getattr(inner, "__globals__", None) or _module_names(inner)


def is_pydantic_field(value: object) -> bool:
    return type(value).__name__ == "FieldInfo" and type(value).__module__.startswith("pydantic.")


def _member(name: str, annotation: Any, default: Any) -> Member:
    if is_pydantic_field(default) and not isinstance(annotation, Unresolved):
        return Member(name, Annotated[annotation, default], default.is_required(), default)
    return Member(name, annotation, default is NO_DEFAULT, default)


def parameters(function: Function) -> list[Member]:
    """Returns the parameters that a script may give. A function whose signature is unknown takes anything."""
    if (known := signature(function)) is None:
        known = inspect.signature(lambda *args, **kwargs: None)
    names, found = _global_names(function), []
    for one in known.parameters.values():
        member = _member(one.name, _resolved(one.annotation, names), one.default)
        if one.kind == one.VAR_KEYWORD and getattr(get_origin(member.annotation), "_name", None) == "Unpack":
            found += fields(get_args(member.annotation)[0])
            continue
        is_variadic = one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
        found.append(member._replace(kind=one.kind, is_required=member.is_required and not is_variadic))
    return found


def returned(function: Function) -> Any:
    """Returns the annotation of the value that a script gets, which is what an awaitable gives."""
    if isinstance(made := unwrapped(function)[0], type):
        return made
    known = signature(function)
    annotation = _resolved(known.return_annotation, _global_names(function)) if known else Any
    if get_origin(annotation) in (collections.abc.Awaitable, collections.abc.Coroutine) and get_args(annotation):
        return get_args(annotation)[-1]
    return annotation


def is_typed_dict(kind: object) -> bool:
    return hasattr(kind, "__required_keys__")  # `typing.is_typeddict` does not know that of typing_extensions.


def _field_annotations(kind: type) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for base in reversed(kind.__mro__):
        inner = {name: value for name, value in vars(base).items() if isinstance(value, type)}
        variables = {variable.__name__: variable for variable in getattr(base, "__type_params__", ())}
        names = _module_names(base) | inner | variables | {base.__name__: base}
        found |= {name: _resolved(given, names) for name, given in inspect.get_annotations(base).items()}
    return found


def _substituted(annotation: Any, variables: dict[Any, Any]) -> Any:
    if isinstance(annotation, typing.TypeVar):
        return variables.get(annotation, annotation)
    if variables and get_origin(annotation) and (free := getattr(annotation, "__parameters__", ())):
        return annotation[tuple(variables.get(variable, variable) for variable in free)]
    return annotation


@functools.lru_cache(maxsize=256)
def _fields(kind: Any, is_output: bool) -> list[Member]:
    hints = _field_annotations(kind)
    if is_typed_dict(kind):
        # `__required_keys__` misses a Required or a NotRequired that was written as text.
        marks = {name: getattr(get_origin(hint), "_name", "") for name, hint in hints.items()}
        required = {name for name in hints if name in kind.__required_keys__ or marks[name] == "Required"}
        return [Member(name, hint, name in required and marks[name] != "NotRequired") for name, hint in hints.items()]
    if not dataclasses.is_dataclass(kind):
        return [
            _member(name, hints.get(name, Any), kind._field_defaults.get(name, NO_DEFAULT)) for name in kind._fields
        ]
    found = []
    for name, hint in hints.items():
        if isinstance(hint, dataclasses.InitVar) and not is_output:
            found.append(_member(name, hint.type, getattr(kind, name, NO_DEFAULT)))
    for field in dataclasses.fields(kind):
        default = NO_DEFAULT if field.default is dataclasses.MISSING else field.default
        member = _member(field.name, hints.get(field.name, Any), default)
        if field.default_factory is not dataclasses.MISSING or not (field.repr or member.is_required):
            member = member._replace(is_required=False, default=NO_DEFAULT)  # What its repr hides is not shown either.
        is_private = field.name.startswith("_")
        if not is_private if is_output else field.init and (member.is_required or not is_private):
            found.append(member)
    return found


def fields(annotation: Any, is_output: bool = False) -> list[Member]:
    """Returns the fields of a dataclass, a TypedDict or a NamedTuple: those that a script gives, or that it gets."""
    kind = get_origin(annotation) or annotation
    variables = dict(zip(getattr(kind, "__parameters__", ()), get_args(annotation), strict=False))
    return [one._replace(annotation=_substituted(one.annotation, variables)) for one in _fields(kind, is_output)]


def aliased(annotation: Any) -> Any:
    """Returns what a `type` statement's alias stands for."""
    alias = get_origin(annotation) or annotation
    value = _resolved(alias.__value__, _module_names(alias) | {alias.__name__: alias})
    return _substituted(value, dict(zip(alias.__type_params__, get_args(annotation), strict=False)))


def _is_from(libraries: tuple[str, ...], notes: tuple[object, ...]) -> bool:
    return any(type(note).__module__.startswith(libraries) for note in notes)


def form_of(annotation: Any) -> tuple[Form, Any]:
    """Returns the annotation's form, and the annotation without any wrappers that mean nothing for a value."""
    origin, args = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        if "pydantic" in sys.modules and _is_from(("pydantic", "annotated_types"), args[1:]):
            return "pydantic", annotation
        return ("other", annotation) if _is_from(("msgspec",), args[1:]) else form_of(args[0])
    if getattr(origin, "_name", None) in _WRAPPERS:
        return form_of(args[0])
    if annotation is typing.LiteralString:
        return form_of(str)
    if isinstance(annotation, typing.NewType):
        return form_of(annotation.__supertype__)
    return _form(origin or annotation, args), type(None) if annotation is None else annotation


def _form(kind: Any, args: tuple[Any, ...]) -> Form:
    if kind in (Any, object) or isinstance(kind, Unresolved | typing.TypeVar | typing.ForwardRef | str):
        return "any"
    if type(kind).__name__ == "TypeAliasType":
        return "alias"
    if kind is Literal or (isinstance(kind, enum.EnumMeta) and not issubclass(kind, enum.Flag)):
        return "choice"
    if kind in (typing.Union, types.UnionType):
        return "union"
    if not isinstance(kind, type):
        return "any"
    if hasattr(kind, "__get_pydantic_core_schema__") and "pydantic" in sys.modules:
        return "pydantic"
    if is_typed_dict(kind) or dataclasses.is_dataclass(kind) or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        return "record"
    if kind is tuple and args and args[-1] is not ...:
        return "tuple"
    if issubclass(kind, collections.abc.Mapping):
        return "dict"
    is_abstract = kind.__module__ == "collections.abc" and (issubclass(list, kind) or issubclass(set, kind))
    return "list" if kind in _LISTS or is_abstract else "other"


def choices(annotation: Any) -> list[tuple[Any, Any]]:
    """Returns each choice of a Literal or an enum: as a script writes it, and as the tool gets it."""
    return [(getattr(choice, "value", choice), choice) for choice in get_args(annotation) or annotation]


def pydantic_adapter(annotation: Any) -> Any:
    """Returns pydantic's adapter for an annotation of the form "pydantic". The owner has imported it already."""
    return sys.modules["pydantic"].TypeAdapter(annotation)
