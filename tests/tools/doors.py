"""Runs the same script and the same tools through the library, or through `serve` as its client."""

import itertools
import threading
from typing import NamedTuple

from sandpool import Limits, ToolError
from sandpool.model.limits import wire_name
from tests.drivers import derive

TOOL_LANGUAGES = ("javascript", "python")
PATIENCE = 20  # seconds; only a failing test waits this long
_ids = itertools.count(1)


class Ended(NamedTuple):
    status: str
    value: object
    stdout: str
    failure: dict
    calls: list[tuple[str, str]]

    @property
    def how(self):
        return self.status, self.failure.get("reason")


def script(language, javascript, python=None):
    return python if python and language == "python" else javascript


def through_library(pool, language, code, tools, limits):
    result = pool.run(language, code, tools=tools, limits=Limits(**limits))
    fields = ("reason", "message", "type", "line") if result.failure else ()
    failure = {name: getattr(result.failure, name) for name in fields}
    return Ended(result.status, result.value, result.stdout, failure, [(c.name, c.status) for c in result.tool_calls])


def through_serve(client, language, code, tools, limits):
    writing, request_id = threading.Lock(), next(_ids)

    def answer(call):
        try:
            outcome = {"value": tools[call["name"]](*call["args"], **call.get("kwargs", {}))}
        except ToolError as error:
            outcome = {"error": str(error)}
        except Exception as error:
            outcome = {"error": {"type": type(error).__name__}}
        with writing:
            client.send({"op": "toolResult", "callId": call["callId"], **outcome})

    limits = {wire_name(name): value for name, value in limits.items()}
    client.send(derive(code, language, id=request_id, tools=list(tools), limits=limits))
    while "toolCall" in (line := client.read()):
        assert line["id"] == request_id
        threading.Thread(target=answer, args=[line["toolCall"]], daemon=True).start()
    assert line["id"] == request_id
    calls = [(call["name"], call["status"]) for call in line.get("toolCalls", [])]
    return Ended(line["deriveExecution"]["status"], line.get("value"), line["stdout"], line.get("failure", {}), calls)
