"""One client's conversation: requests in on one descriptor, answers out on another."""

import os
import select
import threading
from collections import Counter
from collections.abc import Callable

from sandpool import threads
from sandpool.coordinator import Cancel, Coordinator
from sandpool.errors import SandpoolError, invalid
from sandpool.limits import MIB
from sandpool.protocol import operations, requests
from sandpool.protocol.answers import Answer, as_line, bad_line_answer
from sandpool.protocol.lines import Line, LineSplitter, line_limit
from sandpool.protocol.outbox import Outbox
from sandpool.protocol.remote_tools import RemoteTools

# Besides its length in jobs, the queue is full at this many bytes of requests.
_MOST_REQUEST_BYTES = 128 * MIB
_MOST_UNWRITTEN_BYTES = 4 * MIB
_MOST_OF_ONE_OP = 16  # in flight, for each op but derive, since each takes a thread
_CHECK_READER_SECONDS = 0.2


class Server:
    def __init__(self, coordinator: Coordinator, requests_fd: int, answers_fd: int) -> None:
        self._coordinator, self._requests_fd, self._answers_fd = coordinator, requests_fd, answers_fd
        self._changed = threading.Condition(threading.Lock())
        self._awaited: Callable[[], object] | None = None
        self._outbox = Outbox(answers_fd, self._notify)
        self._tools = RemoteTools(self._announce)
        self._in_flight: dict[object, Cancel | None] = {}
        self._request_bytes = 0
        self._ops: Counter[str] = Counter()
        self._most_derives = coordinator.settings.max_queue + coordinator.scheduler.slots

    def serve(self) -> None:
        """Returns once input has ended and all is answered. Raises OSError if the answers have nowhere to go."""
        splitter = LineSplitter(line_limit(self._coordinator.allowance.ceiling))
        poller = select.poll()
        poller.register(self._requests_fd, select.POLLIN)
        poller.register(self._answers_fd, 0)  # only its errors
        while True:
            self._check_reader(poller.poll())
            if not (data := os.read(self._requests_fd, 1 << 16)):
                break
            for line in splitter.feed(data):
                self._handle(line)
        for line in splitter.finish():
            self._handle(line)
        self._tools.hang_up()
        self._wait_until(lambda: not (self._in_flight or self._outbox.unwritten))
        self._check_reader([])

    def _check_reader(self, events: list[tuple[int, int]]) -> None:
        if self._outbox.error:
            raise self._outbox.error
        if any(descriptor == self._answers_fd for descriptor, _ in events):
            raise BrokenPipeError

    def _wait_until(self, condition: Callable[[], object]) -> None:
        poller = select.poll()
        poller.register(self._answers_fd, 0)
        with self._changed:
            self._awaited = condition
            try:
                while not self._changed.wait_for(condition, _CHECK_READER_SECONDS):
                    self._check_reader(poller.poll(0))
            finally:
                self._awaited = None

    def _notify(self) -> None:
        with self._changed:
            if self._awaited and self._awaited():
                self._changed.notify()

    def _send(self, answer: Answer) -> None:
        self._outbox.add(as_line(answer))
        self._outbox.flush()

    def _announce(self, call: Answer) -> None:
        """Another thread writes it: this one keeps the script's deadline, and a client may be slow to read."""
        self._outbox.add(as_line(call))
        self._notify()
        threads.start(self._outbox.flush)

    def _handle(self, line: Line) -> None:
        if self._outbox.unwritten > _MOST_UNWRITTEN_BYTES:
            self._wait_until(lambda: self._outbox.unwritten <= _MOST_UNWRITTEN_BYTES)
        try:
            request = requests.parse_line(line)
        except SandpoolError as error:
            self._send(bad_line_answer(line, error.failure))
            return
        if isinstance(request, requests.ToolResult):
            self._tools.settle(request)
        elif isinstance(request, requests.Cancel):
            cancel = self._in_flight.get(request.target)
            self._send({"id": request.id, "toolStatus": "ok", "cancelled": bool(cancel and cancel())})
        else:
            try:
                self._start(request, len(line.data))
            except SandpoolError as error:
                self._send(operations.refuse(request, error.failure))

    def _full_for(self, op: str, slack: int = 0) -> bool:
        if op != "derive":
            return self._ops[op] >= _MOST_OF_ONE_OP
        waiting = self._tools.waiting_jobs() if self._tools.unanswered else 0
        return self._ops[op] - waiting + slack >= self._most_derives or self._request_bytes > _MOST_REQUEST_BYTES

    def _wait_for_room(self, op: str) -> None:
        if not self._full_for(op):
            return
        # Until an eighth is free, since waking for each answer would cost as much as a small job. And no longer than a
        # call is unanswered, as its result may be behind this line; but only jobs can be waiting for that.
        runs_jobs = op in ("derive", "batch")
        self._wait_until(
            lambda: not self._full_for(op, self._most_derives // 8) or (runs_jobs and self._tools.unanswered)
        )
        if self._full_for(op):
            raise invalid("the queue is full, and a toolCall is unanswered; send this again later", "queue_full")

    def _start(self, request: requests.Request, size: int) -> None:
        key = object() if request.id is None else request.id
        if key in self._in_flight:
            raise invalid(f"the id {key!r:.80} is still in flight; wait for its answer, or use another")
        toolbox = self._tools.toolbox(request) if isinstance(request, requests.Derive) and request.tools else None
        self._wait_for_room(request.op)

        def reply(answer: Answer) -> None:
            line = as_line(answer)
            with self._changed:  # together, so that an id is free by the time that its answer can be read
                del self._in_flight[key]
                self._request_bytes -= size
                self._ops[request.op] -= 1
                self._outbox.add(line)
            self._outbox.flush()

        with self._changed:
            self._in_flight[key] = None
            self._request_bytes += size
            self._ops[request.op] += 1
        cancel = operations.start(self._coordinator, request, reply, toolbox)
        with self._changed:
            if key in self._in_flight:
                self._in_flight[key] = cancel
