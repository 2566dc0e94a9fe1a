"""What a message can refer to when it comes from a client of `serve`: that client's handles, and its tools."""

import os
from collections.abc import Callable
from typing import Literal, NamedTuple, cast

from sandpool.model.errors import invalid
from sandpool.model.job import OnOutput
from sandpool.model.suspension import PendingCall
from sandpool.model.tools import Toolbox
from sandpool.result import Result
from sandpool.sessions.prepared import Prepared
from sandpool.sessions.session import Session
from sandpool.tools.answers import pending_calls
from sandpool.wire.client_tools import ClientTools

Kind = Literal["session", "script"]  # An id starts with its kind, and its field in a message is the kind and then "Id".
Held = Session | Prepared


class Handle(NamedTuple):
    """Something that a client has made, and holds until it releases it or leaves."""

    id: str
    kind: Kind
    held: Held
    tools: ClientTools  # For each request that uses it, and names no tools of its own.
    loading: Result | None = None  # For a script, and only in the answer that gives its id: what its top level did.

    def pending(self) -> tuple[PendingCall, ...]:
        """The calls that it waits for, as a session does that was forked or restored with a suspended cell."""
        suspended = self.held.state.suspended if isinstance(self.held, Session) else None
        return pending_calls(suspended.item.run.pending) if suspended else ()


class Handles:
    """One client's handles, by id. Any thread may add one. What they hold counts against `max_session_bytes`."""

    def __init__(self) -> None:
        self._by_id: dict[str, Handle] = {}

    def __contains__(self, handle_id: str) -> bool:
        return handle_id in self._by_id

    def add(self, kind: Kind, held: Held, tools: ClientTools) -> Handle:
        """Makes a handle. Its id is random, so that an id kept from an earlier server cannot name something else."""
        handle = Handle(f"{kind}_{os.urandom(12).hex()}", kind, held, tools)
        self._by_id[handle.id] = handle
        return handle

    def _find(self, kind: Kind, handle_id: str) -> Handle:
        """Raises RejectedError if the client has no such handle."""
        handle = self._by_id.get(handle_id)
        if handle is None or handle.kind != kind:
            why = "it was released, or another server gave it"
            raise invalid(f"no {kind} has the id {handle_id!r:.80}; {why}", f"unknown_{kind}")
        return handle

    def session(self, session_id: str) -> tuple[Session, ClientTools]:
        handle = self._find("session", session_id)
        return cast(Session, handle.held), handle.tools

    def script(self, script_id: str) -> tuple[Prepared, ClientTools]:
        handle = self._find("script", script_id)
        return cast(Prepared, handle.held), handle.tools

    def tenant_of(self, handle_id: str) -> str | None:
        handle = self._by_id.get(handle_id)
        return handle and handle.held.tenant

    def take(self, handle_id: str) -> Handle:
        return self._by_id.pop(handle_id)


class Client(NamedTuple):
    handles: Handles
    # Given a request's id and its tools, this makes the toolbox whose calls go to the client.
    toolbox: Callable[[str | int | None, ClientTools], Toolbox | None]
    # Given a request's id, this makes the function that sends its output to the client while it runs.
    stream_output: Callable[[str | int | None], OnOutput]
