"""Reads JSON Schemas into the shapes of `shapes.py`.

A schema may come from another program. So whatever is malformed, unknown, too deep or too large is read as any value,
and a reference to another document is never followed.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from sandpool.tools.shapes import (
    ANY,
    NEVER,
    Array,
    Constant,
    Definitions,
    Field,
    Named,
    Record,
    Scalar,
    Shape,
    Tuple,
    Union,
    union,
)

_MAX_DEPTH = 32
# References can make a small schema stand for a huge one, so it is read to at most this many times its own length.
_MAX_GROWTH, _MIN_BUDGET, _COST_OF_A_PART = 8, 20_000, 10
_SCALARS = ("string", "integer", "number", "boolean", "null")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_NOTED = ("format", "pattern", *_BOUNDS, "minLength", "maxLength", "minItems", "maxItems")


def _json(value: object) -> str | None:
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError, RecursionError):
        return None


def _whole_text(schema: object) -> str | None:
    """Returns a schema as text, even if a part has no JSON form; or None if it holds itself or is too deep."""
    try:
        return json.dumps(schema, skipkeys=True, default=lambda part: dict(part) if isinstance(part, Mapping) else "")
    except (ValueError, RecursionError):
        return None


def _get(schema: Any, key: str, kind: Any, otherwise: Any = None) -> Any:
    value = schema.get(key) if isinstance(schema, Mapping) else None
    return value if isinstance(value, kind) else otherwise


def about(schema: Any) -> str:
    """Returns a schema's description, and the rules that no type can show."""
    if not isinstance(schema, Mapping):
        return ""
    parts = [schema, *_get(schema, "anyOf", list, ())[:2]]  # An optional value has its rules in its first option.
    found = {key: _json(part[key]) for key in _NOTED for part in parts if isinstance(part, Mapping) and key in part}
    notes = ", ".join(f"{key}: {text}" for key, text in found.items() if text and text != "null" and len(text) <= 200)
    description = next(filter(None, (_get(part, "description", str) for part in parts)), "")
    return " ".join(filter(None, [description.strip(), notes and f"({notes})"]))


def field_of(name: str, shape: Shape, is_required: bool, schema: Any) -> Field:
    default = _json(schema["default"]) if isinstance(schema, Mapping) and "default" in schema else None
    return Field(name, shape, is_required, about(schema), default if default and len(default) <= 200 else None)


class SchemaReader:
    """Reads the parts of one schema, and adds what they refer to to `definitions`."""

    def __init__(self, root: Any, definitions: Definitions) -> None:
        self._root, self._definitions = root, definitions
        self._budget = _MIN_BUDGET + _MAX_GROWTH * len(_whole_text(root) or "")
        self._names: dict[str, str] = {}  # By reference.
        self._unread: list[tuple[str, Any]] = []
        self._texts: dict[str, tuple[str, list[str]]] = {}  # Each reference's target as JSON, and those within it.

    def read(self, schema: Any, in_place: bool = False) -> Shape:
        """With `in_place`, a schema that is only a reference gives the shape itself, and not its name."""
        shape = self._shape(schema, 0, in_place)
        while self._unread:
            name, target = self._unread.pop()
            self._definitions.shapes[name] = self._shape(target, 0, in_place=True), about(target)
        return shape

    def _target(self, reference: str) -> Any:
        if reference != "#" and not reference.startswith("#/"):
            return None
        target = self._root
        for step in unquote(reference).split("/")[1:]:
            if isinstance(target, list):
                target = {str(index): item for index, item in enumerate(target)}
            target = _get(target, step.replace("~1", "/").replace("~0", "~"), object)
        return target

    def _content(self, reference: str) -> object:
        """Returns a key that is equal for two references, of any schemas, only if all that they reach is."""
        reached, waiting = {}, [reference]
        while waiting:
            if (next_one := waiting.pop()) in reached:
                continue
            if next_one not in self._texts:
                text = _whole_text(self._target(next_one)) or str(id(self._root))
                inner = re.findall(r'"\$ref": ("(?:[^"\\]|\\.)*")', text)
                self._texts[next_one] = text, [json.loads(quoted) for quoted in inner]
            reached[next_one], within = self._texts[next_one]
            waiting += within
        self._budget -= len(reached) // 10  # Long chains of references would otherwise take quadratic time.
        return reference, frozenset(reached.items())

    def _named(self, reference: str, target: Any) -> Shape:
        if reference not in self._names:
            definitions, content = self._definitions, self._content(reference)
            if content not in definitions.by_content:
                wanted = _get(target, "title", str, "Root") if reference == "#" else reference.rpartition("/")[2]
                definitions.by_content[content] = name = definitions.new_name(re.sub("~[01]", " ", unquote(wanted)))
                definitions.shapes[name] = ANY, ""
                self._unread.append((name, target))
            self._names[reference] = definitions.by_content[content]
        return Named(self._names[reference])

    def _shape(self, schema: Any, depth: int, in_place: bool = False) -> Shape:
        self._budget -= _COST_OF_A_PART
        if not isinstance(schema, Mapping) or depth > _MAX_DEPTH or self._budget < 0:
            return NEVER if schema is False else ANY
        reference, parts = _get(schema, "$ref", str), _get(schema, "allOf", list, [])
        options = _get(schema, "anyOf", list) or _get(schema, "oneOf", list)
        shape = self._own_shape(schema, depth + 1)
        # Shapes can be combined only if they are read in place.
        in_place = in_place or (shape != ANY) + bool(reference) + bool(options) + len(parts) > 1
        if reference and (target := self._target(reference)) is not None:
            shape = self._both(
                self._shape(target, depth + 1, True) if in_place else self._named(reference, target), shape
            )
        for part in parts:
            shape = self._both(shape, self._shape(part, depth + 1, in_place))
        if options:
            shape = self._both(
                shape, union([self._shape(option, depth + 1, in_place and shape != ANY) for option in options])
            )
        return union([shape, Scalar("null")]) if schema.get("nullable") is True else shape

    def _own_shape(self, schema: Mapping[str, Any], depth: int) -> Shape:
        values = [schema["const"]] if "const" in schema else _get(schema, "enum", list | tuple)
        self._budget -= len(_json(values) or "") if values else 0
        if values and all(isinstance(value, str | int | float | None) and _json(value) for value in values):
            return union(Scalar("null") if value is None else Constant(str(_json(value))) for value in values)
        kinds = _get(schema, "type", list | tuple) or [_get(schema, "type", str)]
        if kinds == [None]:
            is_object = "properties" in schema or "additionalProperties" in schema or _get(schema, "required", list)
            kinds = ["object" if is_object else "array" if "items" in schema or "prefixItems" in schema else None]
        return union([self._of_kind(kind, schema, depth) for kind in kinds[:7]])

    def _of_kind(self, kind: object, schema: Mapping[str, Any], depth: int) -> Shape:
        if kind == "object":
            return self._record(schema, depth)
        if kind != "array":
            return Scalar(str(kind)) if kind in _SCALARS else ANY
        if not (first := _get(schema, "prefixItems", list) or _get(schema, "items", list)):
            return Array(self._shape(schema.get("items"), depth))
        items = tuple(self._shape(item, depth) for item in first)
        rest = schema.get("items" if "prefixItems" in schema else "additionalItems")
        return Array(union([*items, self._shape(rest, depth)])) if rest else Tuple(items)

    def _record(self, schema: Mapping[str, Any], depth: int) -> Record:
        required = dict.fromkeys(name for name in _get(schema, "required", list | tuple, ()) if isinstance(name, str))
        properties = dict(_get(schema, "properties", Mapping, {}))
        properties |= {name: True for name in required if name not in properties}
        fields: list[Field] = []
        for name, part in properties.items():
            if self._budget < 0:
                return Record(tuple(fields), ANY)
            fields.append(field := field_of(str(name), self._shape(part, depth), name in required, part))
            self._budget -= len(field.name) + len(field.about_and_default)
        # JSON Schema allows other keys unless it says not to, but a schema that lists its keys seldom means that.
        others = list(_get(schema, "patternProperties", Mapping, {}).values())
        extra = schema.get("additionalProperties", not ("properties" in schema or others))
        others += [] if extra is False else [extra]
        return Record(tuple(fields), union([self._shape(other, depth) for other in others]) if others else None)

    def _both(self, one: Shape, other: Shape) -> Shape:
        """Returns the shape of a value that has both. Where that cannot be declared, it is the more telling one."""
        self._budget -= 1
        if ANY in (one, other) or self._budget < 0:
            return other if one == ANY else one
        if isinstance(one, Union):
            return union([self._both(option, other) for option in one.options])
        if isinstance(other, Union):
            return union([self._both(one, option) for option in other.options])
        if not (isinstance(one, Record) and isinstance(other, Record)):
            return other if isinstance(other, Constant) or one == Array(ANY) else one
        fields = {field.name: field for field in one.fields}
        self._budget -= sum(len(field.name) + len(field.about) + 1 for field in (*one.fields, *other.fields))
        for field in other.fields:
            if known := fields.get(field.name):
                is_required, shape = known.is_required or field.is_required, self._both(known.shape, field.shape)
                field = replace(known, shape=shape, is_required=is_required, about=known.about or field.about)
            fields[field.name] = field
        return Record(tuple(fields.values()), one.others and other.others and self._both(one.others, other.others))
