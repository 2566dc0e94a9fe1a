"""Writes declarations as Python stubs. An object is a TypedDict, since that is what a script has."""

import inspect
import json
import keyword
import re

from sandpool.tools.declared import Declared, Namespace, Parameter, indented, text_lines
from sandpool.tools.shapes import Array, Constant, Definitions, Field, Named, Record, Scalar, Shape, Tuple, Union

TAKEN_NAMES = ("Any", "False", "Literal", "Never", "None", "NotRequired", "True", "TypedDict")
_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_SCALARS |= {"any": "Any", "never": "Never"}
_INDENT = "    "
_Kind = inspect.Parameter


def spelling(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) else name


def _is_plain(field: Field) -> bool:
    """Whether its name can be written without quotes. In a class, Python changes one that starts with `__`."""
    return bool(re.fullmatch(r"(?!__)[A-Za-z_]\w*", field.name, re.ASCII)) and not keyword.iskeyword(field.name)


def _comment(text: str) -> list[str]:
    return [f"# {line}".rstrip() for line in text_lines(text)]


def _docstring(text: str) -> list[str]:
    escaped = re.sub(r'"(?="|\Z)', r'\\"', "\n".join(text_lines(text)).replace("\\", "\\\\"))
    end = "\n" if "\n" in escaped else ""
    return [f'"""{escaped}{end}"""'] if escaped else []


class _Stubs:
    """Python has no type for an object written in place, so each gets a class, named for where it is used."""

    def __init__(self, definitions: Definitions) -> None:
        self._definitions = definitions
        self._classes: dict[Record, str] = {}
        self.types: list[str] = []
        for name, (shape, about) in definitions.shapes.items():
            if isinstance(shape, Record) and shape.fields:
                self._define(name, shape, about)
            else:
                alias = f"type {name} = {self._type(shape, f'{name} item')}"
                self.types += [*_comment(about), alias]

    def _type(self, shape: Shape, place: str) -> str:
        match shape:
            case Scalar(name):
                return _SCALARS[name]
            case Constant():
                return self._union((shape,), place)
            case Named(name):
                return name
            case Array(item):
                return f"list[{self._type(item, place)}]"
            case Tuple(items):
                return f"tuple[{', '.join(self._type(item, place) for item in items)}]"
            case Union(options):
                return self._union(options, place)
        if not shape.fields:
            return f"dict[str, {self._type(shape.others, place) if shape.others else 'Any'}]"
        if shape not in self._classes:
            self._classes[shape] = self._definitions.new_name(place)
            self._define(self._classes[shape], shape, "")
        return self._classes[shape]

    def _union(self, options: tuple[Shape, ...], place: str) -> str:
        constants = ", ".join(repr(json.loads(option.json)) for option in options if isinstance(option, Constant))
        others = [self._type(option, place) for option in options if not isinstance(option, Constant)]
        return " | ".join([f"Literal[{constants}]", *others] if constants else others)

    def _define(self, name: str, record: Record, about: str) -> None:
        is_class, lines = all(map(_is_plain, record.fields)), []
        for field in record.fields:
            kind = self._type(field.shape, f"{name} {field.name}")
            kind = kind if field.is_required else f"NotRequired[{kind}]"
            lines += [
                *_comment(field.about_and_default),
                f"{field.name}: {kind}" if is_class else f"{field.name!r}: {kind},",
            ]
        if record.others:
            lines.append(f"# Any other key: {self._type(record.others, f'{name} value')}")
        if is_class:
            self.types += [f"class {name}(TypedDict):", *indented([*_docstring(about), *lines], _INDENT)]
        else:
            self.types += [*_comment(about), f"{name} = TypedDict({name!r}, {{", *indented(lines, _INDENT), "})"]

    def _parameters(self, parameters: list[Parameter], place: str) -> str:
        written, kinds = [], [kind for _, kind in parameters]
        for index, (field, kind) in enumerate(parameters):
            if kind == _Kind.KEYWORD_ONLY and not {kind, _Kind.VAR_POSITIONAL} & set(kinds[:index][-1:]):
                written.append("*")
            stars = "*" if kind == _Kind.VAR_POSITIONAL else "**" if kind == _Kind.VAR_KEYWORD else ""
            value = repr(json.loads(field.default)) if field.default else "..."
            default = "" if field.is_required or stars else f" = {value}"
            written.append(f"{stars}{field.name}: {self._type(field.shape, f'{place} {field.name}')}{default}")
            if kind == _Kind.POSITIONAL_ONLY and kind not in kinds[index + 1 :]:
                written.append("/")
        return ", ".join(written)

    def function(self, start: str, name: str, tool: Declared) -> list[str]:
        parameters = tool.takes if isinstance(tool.takes, list) else _keywords(tool.takes)
        takes, gives = self._parameters(parameters, name), self._type(tool.gives, f"{name} result")
        notes = [f"{field.name}: {field.about}" for field, _ in parameters if field.about]
        head = f"{start} {spelling(name)}({takes}) -> {gives}:"
        body = _docstring("\n".join([tool.about, *notes]).strip())
        return [head, *indented(body, _INDENT)] if body else [f"{head} ..."]

    def namespace(self, name: str, members: Namespace) -> list[str]:
        lines = []
        for inner, member in members.items():
            lines += (
                self.function("async def", inner, member)
                if isinstance(member, Declared)
                else self.namespace(inner, member)
            )
        return [f"class {spelling(name)}:", *indented(lines, _INDENT)]


def _keywords(takes: Shape) -> list[Parameter]:
    """Returns a `Tool`'s parameters. It also takes one dict, which serves where keywords cannot be declared."""
    if not (isinstance(takes, Record) and all(map(_is_plain, takes.fields))):
        return [Parameter(Field("args", takes, True), _Kind.POSITIONAL_ONLY)]
    parameters = [Parameter(field, _Kind.KEYWORD_ONLY) for field in takes.fields]
    if takes.others:
        name = "others"
        while any(field.name == name for field in takes.fields):
            name += "_"
        parameters.append(Parameter(Field(name, takes.others, False), _Kind.VAR_KEYWORD))
    return parameters


def source(definitions: Definitions, tools: Namespace, bare: dict[str, Declared]) -> list[str]:
    stubs = _Stubs(definitions)
    lines = stubs.namespace("tools", tools) if tools else []
    for name, tool in bare.items():
        lines += stubs.function("def", name, tool)
    return [*stubs.types, *lines]
