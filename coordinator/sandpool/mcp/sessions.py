"""A client's sessions, which a model knows by names of its own choosing. They end with the server."""

import asyncio
import dataclasses
import weakref
from typing import NamedTuple

from sandpool.model.errors import invalid
from sandpool.model.job import Job, OptionalFile
from sandpool.model.languages import engine_named
from sandpool.model.row_budget import DEFAULT_ROW_BYTES
from sandpool.model.tenants import checked_tenant
from sandpool.result import Result
from sandpool.rows.builder import Rows
from sandpool.rows.views import add_derive
from sandpool.service.coordinator import Coordinator
from sandpool.service.requests import Derive, Release
from sandpool.sessions.session import Session

MAX_SESSIONS, MAX_NAME_LENGTH = 64, 64
_MAX_WRITTEN_NAMES = 16_384


class WrittenNames:
    """What a session's cells have written at the top of its working folder, as far as their results have told."""

    def __init__(self) -> None:
        self._names: set[str] | None = set()  # It is None once there were too many, and any name may then be one.

    def add(self, result: Result) -> None:
        if self._names is not None:
            self._names.update(name.partition("/")[0] for name in (*result.files, *result.files_omitted))
            if len(self._names) > _MAX_WRITTEN_NAMES:
                self._names = None

    def spared_by(self, job: Job) -> Job:
        """Leaves out each source's file that would replace one of these, since the model did not ask for that."""
        files = {
            name: content
            for name, content in (job.files or {}).items()
            if not (isinstance(content, OptionalFile) and (self._names is None or name in self._names))
        }
        return dataclasses.replace(job, files=files or None)


class _Named(NamedTuple):
    session: Session
    written: WrittenNames


class Cell(NamedTuple):
    """A derive in a named session."""

    request: Derive
    name: str
    is_first: bool
    written: WrittenNames

    def rows(self, result: Result, max_bytes: int | None) -> str:
        """They say when a session is new, so that a model which mistyped a name can see why its state is missing."""
        rows = Rows(max_bytes or DEFAULT_ROW_BYTES)
        add_derive(rows, result, f"session={self.name}", *["new"] * self.is_first)
        return rows.render()


def checked_name(name: object) -> str:
    if not (isinstance(name, str) and 0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
        rule = f'a name of 1 to {MAX_NAME_LENGTH} printable characters, such as "main"'
        raise invalid(f"session is {name!r:.80}; it must be {rule}")
    return name


class NamedSessions:
    """Only the server's own loop uses this. Nothing here waits, so cells keep the order in which they were called.

    Each tenant has names of its own, since every model is likely to call its session "main".
    """

    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator
        self._by_tenant: dict[str | None, dict[str, _Named]] = {}
        self._locks: weakref.WeakValueDictionary[tuple[str | None, str], asyncio.Lock] = weakref.WeakValueDictionary()

    def in_order(self, name: str | None, tenant: str | None) -> asyncio.Lock:
        """A call holds this while it waits for a server to start, so that the session's later calls wait too."""
        return self._locks.setdefault((tenant, name), asyncio.Lock()) if name else asyncio.Lock()

    def cell(self, request: Derive, name: str, fresh: bool) -> Cell:
        """Puts a derive in the session of this name, which is opened if need be. Raises a SandpoolError."""
        tenant, language = checked_tenant(request.job.tenant), request.job.language
        by_name = self._by_tenant.get(tenant, {})
        if (old := by_name.get(name)) is None and len(by_name) == MAX_SESSIONS:
            advice = "release one, or use one again with fresh: true"
            raise invalid(f"at most {MAX_SESSIONS} sessions can be open; {advice}; {_listed(by_name)}", "session_limit")
        if old is None or fresh:
            # This comes first, so that the old session is still there if the new one is refused.
            by_name[name] = _Named(self._coordinator.open_at_once(language, None, tenant), WrittenNames())
            self._by_tenant[tenant] = by_name
            if old is not None:
                self._coordinator.start(Release(old.session), lambda _: None)
        elif (wanted := engine_named(language).language) != old.session.language:
            advice = "use another name, or give fresh: true to drop its state and start again"
            raise invalid(f"the session {name!r} runs {old.session.language}, not {wanted}; {advice}")
        session, written = named = by_name[name]
        request = dataclasses.replace(request, job=written.spared_by(request.job), session=session)
        return Cell(request, name, named is not old, written)

    def release(self, name: str, tenant: str | None) -> Release:
        """Frees the name at once, and returns the request that ends its session. Raises RejectedError."""
        if name not in (by_name := self._by_tenant.get(tenant, {})):
            raise invalid(f"there is no session called {name!r}; {_listed(by_name)}", "unknown_session")
        if len(by_name) == 1:
            del self._by_tenant[tenant]
        return Release(by_name.pop(name).session)


def _listed(by_name: dict[str, _Named]) -> str:
    return f"those that are open are {', '.join(map(repr, by_name))}" if by_name else "none is open"
