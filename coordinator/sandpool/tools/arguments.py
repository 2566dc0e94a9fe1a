"""Checks a script's arguments for a `Tool`, and converts each to its annotated type."""

import collections
import decimal
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any, get_args, get_origin

import msgspec

from sandpool.model import annotations
from sandpool.model.annotations import Member
from sandpool.model.declared_tool import Tool
from sandpool.model.schemas import AnnotatedSchema
from sandpool.model.signatures import MAX_PROBLEMS, MisfitError

_KINDS = {dict: "an object", list: "an array", str: "a string", bool: "a boolean", type(None): "null"}
_KINDS |= {int: "an integer", float: "a number"}


def _shown(value: object) -> str:
    return _KINDS[type(value)] if isinstance(value, dict | list) else f"{msgspec.json.encode(value).decode():.60}"


def _expected(what: str, value: object, path: str) -> MisfitError:
    return MisfitError(f"{path} must be {what}, not {_shown(value)}", is_other_kind=True)


def _inside(path: str, key: object) -> str:
    return f"{path}[{key}]" if isinstance(key, int) else f"{path}.{key!s:.60}".removeprefix(".")


def _require(kind: type, value: object, path: str) -> None:
    if type(value) is not kind:
        raise _expected(_KINDS[kind], value, path)


class _Converter:
    """Converts the arguments of one call. A path says where a value is among them, as in `items[0].sku`."""

    def __init__(self) -> None:
        # What each union made of each value. Without this, nested unions would take exponential time.
        self._unions: dict[tuple[int, str], tuple[Any, Any]] = {}
        self._adapters: dict[int, tuple[Any, Any]] = {}  # Each holds its annotation, so that the id stays its own.

    def members(self, given: dict[str, Any], members: Sequence[Member], others: Member | None, path: str) -> Any:
        known, found = {member.name: member for member in members}, {}
        problems = [
            f"{_inside(path, one.name)} is missing" for one in members if one.is_required and one.name not in given
        ]
        for name, value in given.items():
            if len(problems) >= MAX_PROBLEMS:
                break
            if (member := known.get(name, others)) is None:
                problems.append(f"{_inside(path, name)} is unknown (it takes {', '.join(known) or 'nothing':.500})")
                continue
            try:
                is_default = value is None and member.default is None
                found[name] = None if is_default else self.value(value, member.annotation, _inside(path, name))
            except MisfitError as error:
                problems += error.problems
        if problems:
            raise MisfitError(*problems)
        for member in members:
            if member.name not in found and annotations.is_pydantic_field(member.default):
                found[member.name] = member.default.get_default(call_default_factory=True)
        return found

    def value(self, value: Any, given: Any, path: str) -> Any:
        if type(value) is given:
            return value
        form, annotation = annotations.form_of(given)
        kind, args = get_origin(annotation) or annotation, get_args(annotation)
        match form:
            case "any":
                return value
            case "alias":
                return self.value(value, annotations.aliased(annotation), path)
            case "pydantic":
                return self._by_pydantic(value, annotation, path)
            case "choice":
                return _chosen(value, annotation, path)
            case "union":
                return self._union(value, annotation, path)
            case "tuple":
                return tuple(self._items(value, args, len(args), path))
            case "list":
                return self._list(value, kind, args[0] if args else Any, path)
            case "dict":
                key_kind, item_kind, *_ = *args, Any, Any
                items = self._dict(value, key_kind, item_kind, path)
                return kind(items) if kind in (collections.Counter, collections.OrderedDict) else items
            case "record" if issubclass(kind, tuple):
                fields = annotations.fields(annotation)
                required = sum(field.is_required for field in fields)
                return kind(*self._items(value, [field.annotation for field in fields], required, path))
            case "record":
                _require(dict, value, path)
                return kind(**self.members(value, annotations.fields(annotation), None, path))
        return _simple(value, annotation, path)

    def _items(self, value: Any, kinds: Sequence[Any], required: int, path: str) -> list[Any]:
        _require(list, value, path)
        if not required <= len(value) <= len(kinds):
            count = required if required == len(kinds) else f"{required} to {len(kinds)}"
            raise MisfitError(f"{path} must have {count} items, not {len(value)}")
        return [self.value(item, kinds[index], _inside(path, index)) for index, item in enumerate(value)]

    def _list(self, value: Any, kind: type, item_kind: Any, path: str) -> Any:
        _require(list, value, path)
        items = [self.value(item, item_kind, _inside(path, index)) for index, item in enumerate(value)]
        if kind.__module__ == "collections.abc":
            kind = list if issubclass(list, kind) else set
        try:
            return kind(items)
        except TypeError:
            raise MisfitError(f"{path} is a set, so it cannot hold arrays or objects") from None

    def _dict(self, value: Any, key_kind: Any, item_kind: Any, path: str) -> dict[Any, Any]:
        _require(dict, value, path)
        return {
            self._key(key, key_kind, f"a key of {path}"): self.value(item, item_kind, _inside(path, key))
            for key, item in value.items()
        }

    def _key(self, key: str, kind: Any, path: str) -> Any:
        """JSON's keys are all text, so one that does not fit as text may be a number."""
        try:
            return self.value(key, kind, path)
        except MisfitError as error:
            try:
                return self.value(msgspec.json.decode(key, type=int | float), kind, path)
            except ValueError:
                raise error from None

    def _union(self, value: Any, annotation: Any, path: str) -> Any:
        if not isinstance(value, dict | list):
            return value if type(value) in get_args(annotation) else self._first_fit(value, annotation, path)
        key = id(value), repr(annotation)
        if key not in self._unions:
            try:
                self._unions[key] = self._first_fit(value, annotation, path), None
            except MisfitError as error:
                self._unions[key] = None, error
        converted, misfit = self._unions[key]
        if misfit:
            raise misfit
        return converted

    def _first_fit(self, value: Any, annotation: Any, path: str) -> Any:
        misfits = []
        for option in get_args(annotation):
            try:
                return self.value(value, option, path)
            except MisfitError as error:
                misfits.append(error)
        # The options of the value's own kind are the ones that the script is likely to have meant.
        misfits = [misfit for misfit in misfits if not misfit.is_other_kind] or misfits
        if len(misfits) == 1:
            raise misfits[0]
        reasons = " | ".join(dict.fromkeys(map(str, misfits)))
        raise MisfitError(f"{path} fits none of its types: {reasons:.1000}", is_other_kind=misfits[0].is_other_kind)

    def _by_pydantic(self, value: Any, annotation: Any, path: str) -> Any:
        if id(annotation) not in self._adapters:
            self._adapters[id(annotation)] = annotation, annotations.pydantic_adapter(annotation)
        try:
            # From JSON, a strict model also takes a date as text and a tuple as an array.
            return self._adapters[id(annotation)][1].validate_json(msgspec.json.encode(value))
        except ValueError as error:
            if not hasattr(error, "errors"):
                raise
            problems = []
            for problem in error.errors()[:MAX_PROBLEMS]:
                place = path
                for key in problem["loc"]:
                    place = _inside(place, key)
                problems.append(f"{place}: {problem['msg']:.500}")
            raise MisfitError(*problems) from None


def _chosen(value: Any, annotation: Any, path: str) -> Any:
    choices = annotations.choices(annotation)
    for written, choice in choices:
        if written == value and isinstance(written, bool) == isinstance(value, bool):
            return choice
    listed = ", ".join(msgspec.json.encode(written, enc_hook=str).decode() for written, _ in choices)
    raise MisfitError(f"{path} must be one of {listed:.1000}, not {_shown(value)}")


def _simple(value: Any, annotation: Any, path: str) -> Any:
    if annotation is int and type(value) is float and value.is_integer() and abs(value) <= 1 << 53:
        return int(value)  # JSON Schema counts 2.0 as an integer.
    if isinstance(annotation, type) and issubclass(annotation, PurePath):
        _require(str, value, path)
        return annotation(value)
    try:
        converted = msgspec.convert(value, annotation)
    except msgspec.ValidationError as error:
        if isinstance(annotation, type) and annotation in _KINDS:
            raise _expected(_KINDS[annotation], value, path) from None
        raise MisfitError(f"{path}: {error!s:.500}") from None
    if isinstance(converted, decimal.Decimal) and not converted.is_finite():
        raise _expected("a finite number", value, path)
    return converted


def converted(keywords: dict[str, Any], tool: Tool) -> dict[str, Any]:
    """Raises MisfitError. What a class's own constructor raises is the tool's failure, and passes through."""
    schema = tool.input_schema
    if not (isinstance(schema, AnnotatedSchema) and schema.function is tool.function):
        return keywords  # The owner gave the schema, and the function does its own checks.
    try:
        found: dict[str, Any] = _Converter().members(keywords, schema.named, schema.others, "")
    except RecursionError:
        raise MisfitError("its arguments are nested too deeply") from None
    return found
