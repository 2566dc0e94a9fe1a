"""Writes annotations as JSON Schema."""

import datetime
import decimal
import enum
import inspect
import itertools
from collections.abc import Iterable
from pathlib import PurePath
from typing import Annotated, Any, get_args, get_origin

import msgspec

from sandpool.model import annotations
from sandpool.model.annotations import Member, Unresolved
from sandpool.model.errors import invalid
from sandpool.model.signatures import Function

Schema = dict[str, Any]
_MAX_DEFINITIONS, _MAX_DEPTH = 1000, 32  # A generic class can name ever new forms of itself.
# These are written differently by msgspec, or not at all.
_SIMPLE: dict[type, Schema] = {
    decimal.Decimal: {"type": "number"},
    datetime.datetime: {"type": "string", "format": "date-time"},
    datetime.time: {"type": "string", "format": "time"},
    PurePath: {"type": "string"},
}


def _own_docstring(kind: Any) -> str:
    """Returns a class's docstring, unless Python generated it and it only repeats the fields."""
    text = vars(kind).get("__doc__") if isinstance(kind, type) else None
    return inspect.cleandoc(text) if isinstance(text, str) and not text.startswith(f"{kind.__name__}(") else ""


class SchemaWriter:
    """Writes the parts of one schema. A class is defined once, in `definitions`, and each use refers to that.

    Attributes:
        unresolved: The error for each annotation that could not be evaluated. Such a one is written as any value.
    """

    def __init__(self, is_output: bool = False) -> None:
        self._is_output, self._depth = is_output, 0
        self._names: list[tuple[Any, str]] = []  # An annotation need not be hashable.
        self.definitions: dict[str, Schema] = {}
        self.unresolved: list[str] = []

    def whole(self, schema: Schema) -> Schema:
        return schema | {"$defs": self.definitions} if self.definitions else schema

    def of(self, annotation: Any) -> Schema:
        notes = get_args(annotation)[1:] if get_origin(annotation) is Annotated else ()
        about = " ".join(note for note in notes if isinstance(note, str))
        return self._of(annotation) | ({"description": about} if about else {})

    def of_member(self, member: Member) -> Schema:
        """Returns a member's schema, with its default only if that is simple, since an object may hold secrets."""
        default = member.default.value if isinstance(member.default, enum.Enum) else member.default
        items = default if type(default) in (list, tuple) else [default]
        is_simple = all(type(item) in (str, int, float, bool, type(None)) for item in items)
        return self.of(member.annotation) | ({"default": default} if is_simple else {})

    def of_members(self, members: Iterable[Member]) -> Schema:
        members = list(members)
        properties = {member.name: self.of_member(member) for member in members}
        required = [member.name for member in members if member.is_required]
        return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}

    def _of(self, given: Any) -> Schema:
        form, annotation = annotations.form_of(given)
        args = get_args(annotation)
        match form:
            case "any":
                self.unresolved += [annotation.why] if isinstance(annotation, Unresolved) else []
                return {}
            case "choice":
                return {"enum": [written for written, _ in annotations.choices(annotation)]}
            case "union":
                return {"anyOf": [self.of(option) for option in args]}
            case "tuple":
                return self._tuple([self.of(item) for item in args], len(args))
            case "list":
                return {"type": "array", "items": self.of(args[0]) if args else {}}
            case "dict":
                return {"type": "object", "additionalProperties": self.of(args[1]) if len(args) > 1 else {}}
            case "alias" | "record":
                return self._reference(annotation, form == "alias")
        for kind, schema in _SIMPLE.items():
            if isinstance(annotation, type) and issubclass(annotation, kind):
                return dict(schema)
        return self._by_library(annotation, form == "pydantic")

    def _tuple(self, items: list[Schema], required: int) -> Schema:
        return {"type": "array", "prefixItems": items, "minItems": required, "maxItems": len(items)}

    def _reference(self, annotation: Any, is_alias: bool) -> Schema:
        name = next((name for known, name in self._names if known == annotation), None)
        if name is None:
            if len(self.definitions) >= _MAX_DEFINITIONS or self._depth >= _MAX_DEPTH:
                return {}
            kind = get_origin(annotation) or annotation
            numbered = (f"{kind.__name__}{number if number > 1 else ''}" for number in itertools.count(1))
            name = next(name for name in numbered if name not in self.definitions)
            self._names.append((annotation, name))
            definition = self.definitions.setdefault(name, {})
            self._depth += 1
            definition |= self.of(annotations.aliased(annotation)) if is_alias else self._record(kind, annotation)
            self._depth -= 1
            if about := _own_docstring(kind):
                definition["description"] = about
        return {"$ref": f"#/$defs/{name}"}

    def _record(self, kind: type, annotation: Any) -> Schema:
        fields = annotations.fields(annotation, self._is_output)
        if issubclass(kind, tuple):
            items = [self.of_member(field) for field in fields]
            return self._tuple(items, sum(field.is_required for field in fields))
        return self.of_members(fields)

    def _by_library(self, annotation: Any, is_pydantic: bool) -> Schema:
        """Has pydantic or msgspec write it. Its definitions get a number if their names are taken by others."""
        suffixes = (str(number) if number > 1 else "" for number in itertools.count(1))
        while True:
            suffix = next(suffixes)
            try:
                schema, definitions = self._written(annotation, is_pydantic, f"#/$defs/{{}}{suffix}")
            except Exception:  # It has no JSON form. Each library has errors of its own for that.
                return {}
            definitions = {f"{name}{suffix}": definition for name, definition in definitions.items()}
            if all(self.definitions.get(name, new) == new for name, new in definitions.items()):
                self.definitions |= definitions
                return schema

    def _written(self, annotation: Any, is_pydantic: bool, reference: str) -> tuple[Schema, dict[str, Schema]]:
        if not is_pydantic:
            (schema,), definitions = msgspec.json.schema_components(
                [annotation], ref_template=reference.format("{name}")
            )
            return schema, definitions
        # `json_schemas` defines a model under its name, where `json_schema` would write it in place.
        adapter = annotations.pydantic_adapter(annotation)
        mode = "serialization" if self._is_output else "validation"
        schemas, shared = adapter.json_schemas([(0, mode, adapter)], ref_template=reference.format("{model}"))
        schema = schemas[0, mode]
        if get_origin(annotation) is Annotated:  # Pydantic writes a Field's description only for a model's field.
            for note in get_args(annotation):
                if annotations.is_pydantic_field(note) and note.description:
                    schema["description"] = note.description
        return schema, shared.get("$defs", {})


class AnnotatedSchema(dict[str, Any]):
    """The schema of a function's arguments, which keeps the parameters that it was written from."""

    def __init__(self, function: Function) -> None:
        """Raises RejectedError if the arguments could not be checked."""
        self.function, given = function, annotations.parameters(function)
        self.named = [one for one in given if one.kind in (one.kind.POSITIONAL_OR_KEYWORD, one.kind.KEYWORD_ONLY)]
        self.others = next((one for one in given if one.kind == one.kind.VAR_KEYWORD), None)
        if needed := [one.name for one in given if one.kind == one.kind.POSITIONAL_ONLY and one.is_required]:
            raise invalid(f"a Tool's function is called with keywords, but its {needed[0]} is only positional")
        writer = SchemaWriter()
        schema = writer.of_members(self.named)
        if self.others:
            schema["additionalProperties"] = writer.of(self.others.annotation)
        if writer.unresolved:
            advice = "define or import it at the top level of the module first, or give the Tool an input_schema"
            raise invalid(f"an annotation of a Tool's function cannot be read: {writer.unresolved[0]}; {advice}")
        super().__init__(writer.whole(schema))


def output_schema(function: Function) -> Schema:
    writer = SchemaWriter(is_output=True)
    return writer.whole(writer.of(annotations.returned(function)))
