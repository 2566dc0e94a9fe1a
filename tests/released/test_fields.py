"""Every field and keyword that a release took is still taken. Add to fields.json; change nothing that is in it."""

import inspect
import json
from pathlib import Path

import msgspec

import sandpool
from sandpool.library.options import Given, JobOptions
from sandpool.library.session import _CellOptions
from sandpool.recordings import format as stored
from sandpool.wire import client_tools, messages, parsing, tool_messages

PARTS = {
    "operation": messages.Operation,
    "source": messages.WireSource,
    "file": messages.WireFile,
    "limits": messages.WireLimits,
    "tool": client_tools.WireTool,
    "error": tool_messages.WireError,
    "answer": tool_messages._WireAnswer,
}
KEYWORDS = {"a job": JobOptions, "a cell": _CellOptions, "a session or a replay": Given}


def fields():
    structs = {f"the op {op}": shape for op, shape in parsing._SHAPES.items()}
    structs |= {f"a request's {name}": shape for name, shape in PARTS.items()}
    for name, value in vars(stored).items():
        if name[0] != "_" and inspect.isclass(value) and issubclass(value, msgspec.Struct):
            structs[f"a stored {name}"] = value
    found = {name: sorted(shape.__struct_encode_fields__) for name, shape in structs.items()}
    found |= {f"the keywords of {name}": sorted(options.__annotations__) for name, options in KEYWORDS.items()}
    for signal in (sandpool.Suspend, sandpool.Finish):
        found[f"the keywords of {signal.__name__}"] = list(inspect.signature(signal).parameters)
    return found


def test_the_fields_and_keywords_are_exactly_those_that_were_pinned():
    assert fields() == json.loads(Path(__file__).with_name("fields.json").read_text())
