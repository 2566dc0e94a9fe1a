"""Turns a tool call's arguments into a request. It only respells them: the protocol does the checking."""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import msgspec

from sandpool import json_text
from sandpool.errors import invalid
from sandpool.protocol import requests
from sandpool.vault.arguments import is_output_id

_OPERATION = ("language", "code", "args", "flags")
_STRUCTURED = ("sources", "args", "flags", "limits", "steps", "queries")
_CONTENTS = {"text", "path", "outputId"}
_SOURCE_FIELDS = _CONTENTS | {"alias", "kind", "stream"}
# One word, or words that end in an extension. A wrong guess this way is an error; the other way, a wrong answer.
_FILE_NAME = re.compile(r'[^\s"{}\[\]<>,]{1,1024}|[^\n\r\t"{}\[\]<>,]{1,1024}\.[A-Za-z][A-Za-z0-9]{0,7}')


def _source(given: Any) -> Any:
    if not isinstance(given, str):
        return _present(given) if isinstance(given, dict) else given
    return {"outputId" if is_output_id(given) else "path" if _FILE_NAME.fullmatch(given) else "text": given}


def _is_one_source(given: dict[str, Any]) -> bool:
    fields = _present(given)
    return bool(fields.keys() & _CONTENTS) and all(
        name in _SOURCE_FIELDS and isinstance(value, str) for name, value in fields.items()
    )


def _sources(given: Any) -> Any:
    """The schema asks for a list of objects, but models also write one source, or an object by alias."""
    if isinstance(given, list):
        return [_source(one) for one in given]
    if not isinstance(given, dict) or _is_one_source(given):
        return [_source(given)]
    by_alias = {alias: _source(one) for alias, one in given.items()}
    return [{**one, "alias": alias} if isinstance(one, dict) else one for alias, one in by_alias.items()]


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    """Some clients make a model fill in every field, with null for those that it has no use for."""
    return {name: value for name, value in fields.items() if value is not None}


def _respelled(op: object, arguments: dict[str, Any]) -> dict[str, Any]:
    fields = _present(arguments)
    for name in _STRUCTURED:
        if isinstance(text := fields.get(name), str) and text.lstrip().startswith(("{", "[")):
            with suppress(ValueError, RecursionError):  # some clients send a nested value as JSON in a string
                fields[name] = msgspec.json.decode(text)
    if type(fields.get("lines")) is int:
        fields["lines"] = str(fields["lines"])
    if op == "derive":
        if "operation" not in fields:
            fields["operation"] = {name: fields.pop(name) for name in _OPERATION if name in fields}
        if "sources" in fields:
            fields["sources"] = _sources(fields["sources"])
    return fields


def _step(step: Any) -> Any:
    return _respelled(step.get("op") or "derive", step) if isinstance(step, dict) else step


def request_for(tool: str, arguments: dict[str, Any], known: Collection[str]) -> requests.Request:
    """Raises RejectedError. Only `known` arguments pass, so a call cannot choose another op."""
    for name in _present(arguments):
        if name not in known:
            raise invalid(f"{tool} has no argument {name!r:.80}; it takes {', '.join(known) or 'none'}")
    fields = _respelled(tool, arguments)
    if isinstance(fields.get("steps"), list):
        fields["steps"] = [_step(step) for step in fields["steps"]]
    try:
        data = json_text.dumps({**fields, "op": tool, "format": "rows"})
    except (ValueError, RecursionError) as error:
        raise invalid(f"the arguments have no JSON form: {error}") from None
    return requests.parse(data)
