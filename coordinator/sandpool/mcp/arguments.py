"""Turns the arguments of an MCP tool call into a message.

Models write the same argument in many ways. This only normalizes them, and leaves the checking to the parser.
"""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

import msgspec

from sandpool.mcp.sessions import checked_name
from sandpool.model import json_text
from sandpool.model.checked_job import ALIAS, MAX_SOURCES
from sandpool.model.errors import invalid
from sandpool.vault.arguments import is_output_id
from sandpool.wire.messages import Message
from sandpool.wire.parsing import parse

_OPERATION = ("language", "code", "args", "flags")
_STRUCTURED = ("sources", "files", "args", "flags", "limits", "steps", "queries")
_OPTIONAL_TEXTS = {"outputId", "stream", "lines", "label", "op"}  # For these, an empty text means "not given".
_STEP_FIELDS = {
    "derive": {*_OPERATION, "sources", "files", "limits", "persist"},
    "retrieve": {"outputId", "stream", "lines"},
    "search": {"query", "outputId", "limit"},
}
_ANY_STEPS_FIELDS = set.union(*_STEP_FIELDS.values())
# A model that must fill in every field has no blank value to give for these. They mean nothing without another field of
# their own op, so they are dropped from the steps of other ops.
_QUALIFIERS = {"language", "limits", "persist", "stream", "limit"}
_CONTENTS = {"text", "path", "outputId"}
_SOURCE_FIELDS = _CONTENTS | {"alias", "kind", "stream"}
_FILE_FIELDS = _CONTENTS | {"name", "base64", "stream"}
# A bare string is taken for a file name if it is one word, or ends in an extension. This leans towards file names,
# because taking text for a name gives an error, while taking a name for text gives a wrong answer.
_FILE_NAME = re.compile(r'[^\s"{}\[\]<>,]{1,1024}|[^\n\r\t"{}\[\]<>,]{1,1024}\.[A-Za-z][A-Za-z0-9]{0,7}')


def _without_unused(source: dict[str, Any]) -> dict[str, Any]:
    """Drops the fields that a model filled in only because its client makes it fill in every one."""
    used = {name: value for name, value in source.items() if value != ""}
    if source.get("text") == "" and not used.keys() & {*_CONTENTS, "base64"}:
        used["text"] = ""  # An empty text is a real source when there is nothing else.
    if "outputId" not in used:
        used.pop("stream", None)
    return used


def _with_distinct_aliases(sources: list[Any]) -> list[Any]:
    """Names the sources that have no alias, if there are several: a file after its name, any other by its place."""
    objects = [source for source in sources if isinstance(source, dict)]
    unnamed = [(place, source) for place, source in enumerate(objects, 1) if "alias" not in source]
    if not 1 < len(unnamed) <= MAX_SOURCES:
        return sources
    # None of them becomes "input", or a script that reads the default source would silently see only that one.
    taken = {"input", *(str(source["alias"]) for source in objects if "alias" in source)}
    for place, source in unnamed:
        stem = PurePosixPath(str(source.get("path", ""))).name.lstrip(".").partition(".")[0]
        alias = re.sub(r"[^A-Za-z0-9_-]", "_", stem)[:48]
        if not ALIAS.fullmatch(alias):
            alias = f"source{place}"
        while alias in taken:
            alias += f"_{place}"
        taken.add(alias)
        source["alias"] = alias
    return sources


def _source(given: Any) -> Any:
    if isinstance(given, dict):
        return _without_unused(_present(given))
    if not isinstance(given, str):
        return given
    return {"outputId" if is_output_id(given) else "path" if _FILE_NAME.fullmatch(given) else "text": given}


def _is_one_source(given: dict[str, Any]) -> bool:
    fields = _present(given)
    return bool(fields.keys() & _CONTENTS) and all(
        name in _SOURCE_FIELDS and isinstance(value, str) for name, value in fields.items()
    )


def _sources(given: Any) -> Any:
    """Returns the sources as the list of objects that the schema asks for.

    Models also write a single source, or an object of sources by alias.
    """
    if isinstance(given, list):
        return _with_distinct_aliases([_source(one) for one in given])
    if not isinstance(given, dict) or _is_one_source(given):
        return [_source(given)]
    by_alias = {alias: _source(one) for alias, one in given.items()}
    return [{**one, "alias": alias} if isinstance(one, dict) else one for alias, one in by_alias.items()]


def _file(given: Any) -> Any:
    """A file that has a path and no name is called by its base name."""
    file = _source(given)
    if isinstance(file, dict) and isinstance(file.get("path"), str):
        file.setdefault("name", PurePosixPath(file["path"]).name)
    return file


def _files(given: Any) -> Any:
    """Returns the files as the list of objects that the schema asks for.

    Models also write a single file, or an object of files by name.
    """
    if isinstance(given, list):
        return [_file(one) for one in given]
    if not isinstance(given, dict) or (given.keys() <= _FILE_FIELDS and given.keys() & {"name", "path"}):
        return [_file(given)] if given else []
    by_name = {name: _source(one) for name, one in given.items()}
    return [{**one, "name": name} if isinstance(one, dict) else one for name, one in by_name.items()]


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    """Drops the fields that are null. Some clients make a model fill in every field, with null for the unused ones."""
    return {name: value for name, value in fields.items() if value is not None}


def _normalized(op: object, arguments: dict[str, Any]) -> dict[str, Any]:
    fields = {name: value for name, value in _present(arguments).items() if value != "" or name not in _OPTIONAL_TEXTS}
    for name in _STRUCTURED:
        if isinstance(text := fields.get(name), str) and text.lstrip().startswith(("{", "[")):
            with suppress(ValueError, RecursionError):  # Some clients send a nested value as JSON in a string.
                fields[name] = msgspec.json.decode(text)
    if type(fields.get("lines")) in (int, float):
        fields["lines"] = str(fields["lines"]).removesuffix(".0")
    if op == "derive":
        if "operation" not in fields:
            fields["operation"] = {name: fields.pop(name) for name in _OPERATION if name in fields}
        if "sources" in fields:
            fields["sources"] = _sources(fields["sources"])
        if "files" in fields:
            fields["files"] = _files(fields["files"])
    return fields


def _step(step: Any) -> Any:
    """Normalizes one step of a batch, and drops the unused arguments that belong to other ops.

    A model may fill those in, because one schema lists the arguments of every op.
    """
    if not isinstance(step, dict):
        return step
    op = step.get("op") or "derive"
    foreign = _ANY_STEPS_FIELDS - _STEP_FIELDS.get(str(op), _ANY_STEPS_FIELDS)
    unused = {name for name in foreign & step.keys() if name in _QUALIFIERS or not step[name]}
    return _normalized(op, {name: value for name, value in step.items() if name not in unused})


def check_known(tool: str, arguments: dict[str, Any], known: Collection[str], unlisted: Collection[str]) -> None:
    """Raises RejectedError unless all of the arguments are known, so that a call cannot choose another op."""
    for name in _present(arguments):
        if name not in known and name not in unlisted:
            raise invalid(f"{tool} has no argument {name!r:.80}; it takes {', '.join(known) or 'none'}")


def take_session(arguments: dict[str, Any]) -> tuple[str | None, bool]:
    """Removes and returns `session` and `fresh`, which no message has. Raises RejectedError."""
    name, fresh = arguments.pop("session", None), arguments.pop("fresh", None)
    if not isinstance(fresh, bool | None):
        raise invalid(f"fresh is {fresh!r:.40}; it must be true or false")
    return None if name in (None, "") else checked_name(name), bool(fresh)


def message_for(tool: str, arguments: dict[str, Any]) -> Message:
    """Returns the message for a call of `tool`, or raises RejectedError."""
    fields = _normalized(tool, arguments)
    if tool == "derive" and arguments.get("operation") is None:
        for name in ("language", "code"):
            if name not in fields["operation"]:
                raise invalid(f"derive is missing the argument `{name}`, which every call needs, even in a session")
    if isinstance(fields.get("steps"), list):
        fields["steps"] = [_step(step) for step in fields["steps"]]
    try:
        data = json_text.dumps({**fields, "op": tool})
    except (ValueError, RecursionError) as error:
        raise invalid(f"the arguments have no JSON form: {error}") from None
    return parse(data)
