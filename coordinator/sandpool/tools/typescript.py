"""Writes declarations in TypeScript."""

import json
import re

from sandpool.tools.declared import Declared, Namespace, Parameter, indented, text_lines
from sandpool.tools.shapes import ANY, Array, Constant, Definitions, Field, Named, Record, Scalar, Shape, Tuple, Union

TAKEN_NAMES = ("Array", "Boolean", "Date", "Error", "Function", "Map", "Number", "Object", "Promise", "Record", "Set")
RESERVED = frozenset(
    """arguments await break case catch class const continue debugger default delete do else enum eval export extends
    false finally for function if implements import in instanceof interface let new null package private protected
    public return static super switch this throw true try typeof var void while with yield""".split()  # noqa: SIM905
)
_SCALARS = {"integer": "number", "any": "unknown"}
_INDENT = "  "


def _literal(text: str) -> str:
    """Escapes, in JSON, the characters that cannot be shown."""
    return "".join(letter if letter.isprintable() else json.dumps(letter)[1:-1] for letter in text)


def _key(name: str) -> str:
    # Without quotes, a method called `new` would declare a constructor.
    is_plain = re.fullmatch(r"[A-Za-z_$][\w$]*", name, re.ASCII) and name != "new"
    return name if is_plain else _literal(json.dumps(name, ensure_ascii=False))


def _comment(text: str) -> list[str]:
    lines = [line.replace("*/", "*\\/") for line in text_lines(text)]
    if len(lines) <= 1:
        return [f"/** {line} */" for line in lines]
    return ["/**", *(f" * {line}".rstrip() for line in lines), " */"]


def _type(shape: Shape) -> str:
    match shape:
        case Scalar(name):
            return _SCALARS.get(name, name)
        case Constant(text):
            return _literal(text)
        case Named(name):
            return name
        case Array(item):
            return f"({_type(item)})[]" if isinstance(item, Union) else f"{_type(item)}[]"
        case Tuple(items):
            return f"[{', '.join(map(_type, items))}]"
        case Union(options):
            return " | ".join(dict.fromkeys(map(_type, options)))
    return _record(shape)


def _field(name: str, field: Field) -> str:
    return f"{name}{'' if field.is_required else '?'}: {_type(field.shape)}"


def _record(record: Record) -> str:
    members = [(field.about_and_default, _field(_key(field.name), field)) for field in record.fields]
    if record.others:
        # TypeScript holds the listed fields to this type too.
        members.append(("", f"[key: string]: {_type(ANY if record.fields else record.others)}"))
    line = "; ".join(member for _, member in members)
    if len(line) <= 80 and "\n" not in line and not any(about for about, _ in members):
        return f"{{ {line} }}" if line else "{}"
    lines = [line for about, member in members for line in (*_comment(about), f"{member};")]
    return "\n".join(["{", *indented(lines, _INDENT), "}"])


def _positional(parameters: list[Parameter]) -> tuple[str, list[str]]:
    """Returns the parameters that JavaScript can give, and a note on each that has a description."""
    written, notes = [], []
    for field, kind in parameters:
        name = f"{field.name}_" if field.name in RESERVED else field.name
        if kind in (kind.KEYWORD_ONLY, kind.VAR_KEYWORD):
            if field.is_required:
                notes.append(f"It needs the keyword {field.name}, so only Python can call it.")
            continue
        written.append(
            f"...{name}: {_type(Array(field.shape))}" if kind == kind.VAR_POSITIONAL else _field(name, field)
        )
        notes += [f"@param {name} {field.about_and_default}"] if field.about_and_default else []
    return ", ".join(written), notes


def _function(start: str, tool: Declared, gives: str) -> list[str]:
    notes: list[str] = []
    if isinstance(tool.takes, list):
        takes, notes = _positional(tool.takes)
    elif tool.takes == Record(()):
        takes = ""
    else:
        is_required = not isinstance(tool.takes, Record) or any(field.is_required for field in tool.takes.fields)
        takes = _field("args", Field("args", tool.takes, is_required))
    return [*_comment("\n".join([tool.about, *notes]).strip()), f"{start}({takes}): {gives};"]


def _members(namespace: Namespace) -> list[str]:
    lines = []
    for name, member in namespace.items():
        if isinstance(member, Declared):
            lines += _function(_key(name), member, f"Promise<{_type(member.gives)}>")
        else:
            lines += [f"{_key(name)}: {{", *_members(member), "};"]
    return indented(lines, _INDENT)


def source(definitions: Definitions, tools: Namespace, bare: dict[str, Declared]) -> list[str]:
    lines = []
    for name, (shape, about) in definitions.shapes.items():
        lines += [*_comment(about), f"type {name} = {_type(shape)};"]
    if tools:
        lines += ["declare const tools: {", *_members(tools), "};"]
    for name, tool in bare.items():
        lines += _function(f"declare function {name}", tool, _type(tool.gives))
    return lines
