"""A service that runs each customer's TypeScript on that customer's events. It listens on loopback only.

    pip install starlette uvicorn && npm install lodash
    python examples/webhooks.py node_modules/lodash --port 8000

    PUT  /acme/script                 the body is TypeScript whose default export takes an event; it may import lodash
    POST /acme/events                 the body is an event, as JSON; gives what the script returned
    POST /acme/failures/ID/replay     runs a failed event again exactly as it went, and gives what the script printed
    GET  /usage                       what each customer has used

The first part of the path is the tenant. A real service takes that from the caller's credentials, and keeps the
scripts and the recordings in a database.
"""

import argparse
import json
import socket
import threading
import uuid
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.routing import Route

from sandpool import Limits, Pool, SandpoolError

LIMITS = Limits(timeout_ms=2000, max_cpu_ms=250, max_queue_ms=5000, max_memory_bytes=64 << 20)
MAX_BODY_BYTES = 64 << 10
FAILURES_KEPT = 100  # for each tenant


class Meter:
    """Adds up each tenant's results. The pool calls `count` from several threads."""

    def __init__(self):
        self._lock, self._used = threading.Lock(), defaultdict(Counter)

    def count(self, result):
        with self._lock:
            self._used[result.tenant].update({result.status: 1, "cpu_ms": result.usage.cpu_ms})

    def report(self):
        with self._lock:
            return {tenant: dict(used) for tenant, used in self._used.items()}


async def text_of(request):
    body = b""
    async for piece in request.stream():
        if len(body := body + piece) > MAX_BODY_BYTES:
            raise HTTPException(413, f"the body may have at most {MAX_BODY_BYTES} bytes")
    try:
        return body.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise HTTPException(400, "the body is not UTF-8") from None


def described(failure):
    return {"reason": failure.reason, "message": failure.message, "line": failure.line}


def refusal(_, error):
    """Answers for a script that cannot be loaded, and for a job that could not start."""
    return JSONResponse({"error": described(error.failure)}, 503 if error.failure.retryable else 400)


def make_app(pool, meter):
    scripts = {}  # by tenant
    failures = defaultdict(dict)  # For each tenant, the recordings of its latest failed events, by id.

    async def save_script(request):
        tenant, code = request.path_params["tenant"], await text_of(request)
        await pool.acheck("typescript", code, tenant=tenant)
        # This runs the top level once. The script that it replaces is freed when its last call has ended.
        scripts[tenant] = await pool.aprepare("typescript", code, entry="default", tenant=tenant, record=True)
        return JSONResponse({"saved": True})

    async def handle_event(request):
        if (tenant := request.path_params["tenant"]) not in scripts:
            raise HTTPException(404, "save a script first")
        try:
            event = json.loads(await text_of(request))
        except (ValueError, RecursionError) as error:
            raise HTTPException(400, f"the event is not JSON: {error}") from None
        result = await scripts[tenant].acall(event)
        if result.failure is None:
            return JSONResponse({"value": result.value})
        kept, failure_id = failures[tenant], uuid.uuid4().hex
        kept[failure_id] = result.recording
        if len(kept) > FAILURES_KEPT:
            del kept[next(iter(kept))]
        return JSONResponse({"error": described(result.failure), "id": failure_id}, 422)

    async def replay_failure(request):
        tenant = request.path_params["tenant"]
        if (recording := failures.get(tenant, {}).get(request.path_params["id"])) is None:
            raise HTTPException(404, "no such failure is kept")
        # The recording holds the script as it was then, its event, its clock and its random numbers.
        result = await pool.areplay(recording, tenant=tenant)
        return JSONResponse({"error": described(result.failure), "stdout": result.stdout, "stderr": result.stderr})

    async def usage(_):
        return JSONResponse(meter.report())

    routes = [
        Route("/{tenant}/script", save_script, methods=["PUT"]),
        Route("/{tenant}/events", handle_event, methods=["POST"]),
        Route("/{tenant}/failures/{id}/replay", replay_failure, methods=["POST"]),
        Route("/usage", usage),
    ]
    return Starlette(routes=routes, exception_handlers={SandpoolError: refusal})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("lodash", type=Path, help="the folder of the npm package")
    parser.add_argument("--port", type=int, default=8000, help="with 0, any that is free")
    options, meter = parser.parse_args(), Meter()
    with (
        Pool(["typescript"], limits=LIMITS, packages={"javascript": [options.lodash]}, on_result=meter.count) as pool,
        socket.create_server(("127.0.0.1", options.port)) as listener,
        suppress(KeyboardInterrupt),
    ):
        print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
        uvicorn.Server(uvicorn.Config(make_app(pool, meter), log_level="warning")).run([listener])


if __name__ == "__main__":
    main()
