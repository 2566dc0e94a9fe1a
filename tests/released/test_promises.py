"""What a release offered keeps working. Add to the two files beside this one; change nothing that is in them."""

import argparse
import dataclasses
import importlib
import inspect
import json
import string
from pathlib import Path

from sandpool.cli import COMMANDS
from tests.drivers import Client

HERE = Path(__file__).parent
VARIES = "<varies>"


def _parameters(function):
    return [
        str(parameter.replace(annotation=parameter.empty))
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]


def _members(name, kind):
    found = {f"{name} is a": [base.__name__ for base in kind.__mro__[1:-1]]}
    if dataclasses.is_dataclass(kind):
        found[f"{name} fields"] = [field.name for field in dataclasses.fields(kind) if field.name[0] != "_"]
    if name.endswith((".Pool", ".Job", ".Limits", ".Output", ".Vault")):  # the ones that users make
        found[name] = _parameters(kind)
    for member, value in vars(kind).items():
        if member[0] != "_" and isinstance(value, property):
            found[f"{name}.{member}"] = []
        elif member[0] != "_" and inspect.isfunction(value):
            found[f"{name}.{member}"] = _parameters(value)
    return found


def _flags(name, parser):
    found = {name: sorted(flag for action in parser._actions for flag in action.option_strings)}
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for subcommand, inner in action.choices.items():
                found |= _flags(f"{name} {subcommand}", inner)
    return found


def surface():
    found = {}
    for module in map(importlib.import_module, ("sandpool", "sandpool.vault", "sandpool.cluster")):
        for name in module.__all__:
            full_name, value = f"{module.__name__}.{name}", getattr(module, name)
            found |= _members(full_name, value) if inspect.isclass(value) else {full_name: _parameters(value)}
    for command in COMMANDS:
        importlib.import_module(f"sandpool.cli.{command}").configure(parser := argparse.ArgumentParser())
        found |= _flags(f"sandpool {command}", parser)
    return found


def test_the_public_surface_is_exactly_what_was_pinned():
    assert surface() == json.loads((HERE / "surface.json").read_text())


def within(recorded, answer):
    """`answer`, less any field that it has gained since `recorded`."""
    if recorded == VARIES:
        return VARIES
    if isinstance(recorded, dict) and isinstance(answer, dict):
        return {name: within(value, answer[name]) for name, value in recorded.items() if name in answer}
    if isinstance(recorded, list) and isinstance(answer, list) and len(recorded) == len(answer):
        return [within(*pair) for pair in zip(recorded, answer, strict=True)]
    return answer


def test_recorded_exchanges_get_the_same_answers(tmp_path):
    """A line is what was sent and what came back. $STORED is the id that `store` gave.

    A line's `keep` names fields of its answer, for which later lines then write $ and the name in capitals. A line
    with no `send` is the next line that the server writes.
    """
    (tmp_path / "app.log").write_text("from a file\n")
    stored, kept = "$STORED", {}
    flags = ["--enable", "all", "--workers", "2", "--root", tmp_path, "--vault", tmp_path / "vault"]
    with Client(*flags) as client:
        for line in (HERE / "exchanges.jsonl").read_text(encoding="utf-8").splitlines():
            exchange = json.loads(string.Template(line).safe_substitute(kept, STORED=stored))
            answer = client.ask(exchange["send"]) if "send" in exchange else client.read()
            if exchange.get("send", {}).get("op") == "store":
                stored = answer["outputId"]
            assert within(exchange["get"], answer) == exchange["get"]
            kept |= {name.upper(): answer[name] for name in exchange.get("keep", ())}
