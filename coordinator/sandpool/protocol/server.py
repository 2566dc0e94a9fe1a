"""One client's conversation: messages come in on one descriptor, and answers go out on another."""

import math
import os
import select
import threading
from collections.abc import Callable
from functools import partial

from sandpool.model.errors import SandpoolError, invalid
from sandpool.model.job import OnOutput
from sandpool.model.limits import MIB
from sandpool.pool.state import DERIVE
from sandpool.protocol.outbox import Outbox
from sandpool.protocol.remote_tools import RemoteTools
from sandpool.result import Result
from sandpool.service.coordinator import Coordinator
from sandpool.service.requests import Prepare, Request
from sandpool.service.responses import Response
from sandpool.service.streaks import Streaks
from sandpool.sessions.session import Session
from sandpool.wire import messages
from sandpool.wire.answers import Answer, answer_to, as_line, bad_line_answer
from sandpool.wire.client import Client, Handle, Handles
from sandpool.wire.client_tools import ClientTools
from sandpool.wire.lines import InputLine, LineSplitter, line_limit, room_for_stored
from sandpool.wire.parsing import parse_line
from sandpool.wire.session_messages import ReleaseMessage
from sandpool.wire.tool_messages import ToolResultMessage

# While the client has more than this to read, the server reads no message and starts no job.
_MAX_UNREAD_BYTES = 4 * MIB
_CHECK_READER_SECONDS = 0.05
# A job that has just called a tool is about to give up its slot, which makes room. So it is given this long to do so.
_TOOL_CALL_GRACE_SECONDS = 0.1
# A server that has stopped reading goes on when this share of the queue is free. Waking for each place that comes free
# would cost as much as a small job.
_SPARE_ROOM = 1 / 8
# These ops run no script and use no session, so they end whether or not the client answers its tool calls.
_SELF_CONTAINED = ("status", "describe", "store", "retrieve", "search")


class Server:
    def __init__(self, coordinator: Coordinator, messages_fd: int, answers_fd: int) -> None:
        self._coordinator, self._scheduler = coordinator, coordinator.scheduler
        self._messages_fd, self._answers_fd = messages_fd, answers_fd
        self._changed = threading.Condition(threading.Lock())
        self._awaited: Callable[[], object] | None = None
        self._outbox = Outbox(answers_fd, _MAX_UNREAD_BYTES, self._hold_back_jobs, self._notify)
        self._tools = RemoteTools(self._send)
        self._client = Client(Handles(), self._tools.toolbox, self._stream_output)
        self._self_contained: set[object] = set()  # The keys in `_in_flight` of such ops.
        self._streaks = Streaks(coordinator)
        # What cancels each request, by its id. It is None until `start` has returned.
        self._in_flight: dict[object, Callable[[], bool] | None] = {}
        self._reader_errors = select.poll()
        self._reader_errors.register(answers_fd, 0)

    def serve(self) -> None:
        """Returns once input has ended and all is answered. Raises OSError if the answers have nowhere to go."""
        ceiling, max_session_bytes = self._coordinator.allowance.ceiling, self._coordinator.settings.max_session_bytes
        splitter = LineSplitter(line_limit(ceiling), partial(room_for_stored, ceiling, max_session_bytes))
        poller = select.poll()
        poller.register(self._messages_fd, select.POLLIN)
        poller.register(self._answers_fd, 0)  # Only its errors are of interest.
        while True:
            self._check_reader(poller.poll())
            if not (data := os.read(self._messages_fd, 1 << 16)):
                break
            for line in splitter.feed(data):
                self._handle(line)
        for line in splitter.finish():
            self._handle(line)
        self._tools.hang_up()
        self._wait_until(lambda: not (self._in_flight or self._outbox.unwritten))
        self._check_reader([])

    def _handle(self, line: InputLine) -> None:
        if self._outbox.is_full:
            self._wait_until(lambda: not self._outbox.is_full)
        try:
            message = parse_line(line)
        except SandpoolError as error:
            self._send(bad_line_answer(line, error.failure))
            return
        if isinstance(message, ToolResultMessage):
            self._tools.settle(message)
        elif isinstance(message, messages.CancelMessage):
            cancel = self._in_flight.get(message.target)
            cancelled = cancel is not None and cancel()
            self._send({"id": message.id, "toolStatus": "ok", "cancelled": cancelled})
        else:
            try:
                self._start(message, len(line.data))
            except SandpoolError as error:
                self._send(answer_to(message, error.failure))

    def _start(self, message: messages.Message, size: int) -> None:
        key = object() if message.id is None else message.id
        if key in self._in_flight:
            raise invalid(f"the id {key!r:.80} is still in flight; wait for its answer, or use another")
        if isinstance(message, ReleaseMessage) and message.target not in self._client.handles:
            self._send(answer_to(message, False))
            return
        # This comes before the request is made, since a release that is refused here must not have lost its handle.
        op = DERIVE if isinstance(message, messages.RunMessage) else message.op
        if (tenant := self._tenant_of(message)) is None:
            self._wait_for_room(op)
        elif op != "release":  # To stop reading would hold back the other tenants' requests too.
            self._coordinator.require_room(op, "; send this again when one of its requests has been answered", tenant)
        tools, request = message.tools_to_keep(self._client), message.request_for(self._client)

        def respond(response: Response) -> None:
            line = as_line(answer_to(message, self._handle_made(request, response, tools) or response))
            with self._changed:  # These go together, so that an id is free by the time that its answer can be read.
                del self._in_flight[key]
                self._self_contained.discard(key)
                self._outbox.add(line)
            self._outbox.flush()
            if self._awaited:
                self._notify()

        self._in_flight[key] = None
        if message.op in _SELF_CONTAINED:
            self._self_contained.add(key)
        cancel = self._streaks.start(request, respond, size)
        with self._changed:
            if key in self._in_flight:
                self._in_flight[key] = cancel

    def _tenant_of(self, message: messages.Message) -> str | None:
        """Returns the tenant of the session or script that the message uses, or else the one that it names."""
        for field in ("session_id", "script_id", "target"):
            if (handle_id := getattr(message, field, None)) is not None:
                return self._client.handles.tenant_of(handle_id)
        return getattr(message, "tenant", None)

    def _stream_output(self, request_id: str | int | None) -> OnOutput:
        return lambda stream, text: self._send({"id": request_id, "output": {"stream": stream, "text": text}})

    def _handle_made(self, request: Request, response: Response, tools: ClientTools) -> Handle | None:
        """Gives the client a handle, if the request has made something for it to hold."""
        if isinstance(response, Session):
            return self._client.handles.add("session", response, tools)
        if isinstance(request, Prepare) and isinstance(response, Result) and response.failure is None:
            return self._client.handles.add("script", request.script, tools)._replace(loading=response)
        return None

    def _wait_for_room(self, op: str) -> None:
        """Stops reading until there is room, unless jobs need what may be on a later line: a tool's result.

        A self-contained op is refused only once no other is left to make room for it.
        """
        may_wait = op in _SELF_CONTAINED
        while not self._scheduler.has_room(op):
            if not may_wait and self._tools.longest_wait() > _TOOL_CALL_GRACE_SECONDS:
                self._coordinator.require_room(op, ", and a toolCall is unanswered; send this again later")
            # Check this before the wait, since an op frees its place a moment after it has been answered.
            may_wait = op in _SELF_CONTAINED and bool(self._self_contained)
            self._scheduler.wait_for_room(op, _CHECK_READER_SECONDS, _SPARE_ROOM)
            self._check_reader(self._reader_errors.poll(0))

    def _hold_back_jobs(self, is_full: bool) -> None:
        self._scheduler.start_no_jobs_after(-1 if is_full else math.inf)

    def _send(self, answer: Answer) -> None:
        self._outbox.add(as_line(answer))
        self._outbox.flush()

    def _check_reader(self, events: list[tuple[int, int]]) -> None:
        if self._outbox.error:
            raise self._outbox.error
        if any(descriptor == self._answers_fd for descriptor, _ in events):
            raise BrokenPipeError

    def _wait_until(self, condition: Callable[[], object]) -> None:
        with self._changed:
            self._awaited = condition
            try:
                while not self._changed.wait_for(condition, _CHECK_READER_SECONDS):
                    self._check_reader(self._reader_errors.poll(0))
            finally:
                self._awaited = None

    def _notify(self) -> None:
        with self._changed:
            if self._awaited and self._awaited():
                self._changed.notify()
