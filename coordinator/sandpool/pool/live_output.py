"""Passes a running script's output to the owner's `on_output`."""

import codecs
from collections.abc import Callable

from sandpool.concurrency import threads
from sandpool.concurrency.tasks import Task, Wait
from sandpool.model.job import OnOutput
from sandpool.model.locks import new_lock
from sandpool.model.log import LOGGER

_STREAMS = ("stdout", "stderr")


class LiveOutput:
    """The callback has a thread of its own, so it holds up no deadline. While it is busy, what follows is gathered.

    Attributes:
        bytes_given: How much of stdout, and of stderr, has been added.
    """

    def __init__(self, callback: OnOutput, on_drained: Callable[[], object]) -> None:
        self._callback: OnOutput | None = callback
        self._on_drained = on_drained
        self._decoders = [codecs.getincrementaldecoder("utf-8")("replace") for _ in _STREAMS]
        self._lock = new_lock()
        self._unsent: list[list[bytes]] = [[], []]
        self._is_sending = self._is_complete = False
        self.bytes_given = (0, 0)

    def add(self, stdout: bytes, stderr: bytes, is_last: bool = False) -> None:
        """Takes what the script has printed since the last call. It never blocks."""
        self.bytes_given = (self.bytes_given[0] + len(stdout), self.bytes_given[1] + len(stderr))
        if not (stdout or stderr or is_last):
            return
        with self._lock:
            self._unsent[0].append(stdout)
            self._unsent[1].append(stderr)
            self._is_complete = is_last
            if self._is_sending:
                return
            self._is_sending = True
        try:
            threads.start(self._send)
        except threads.NoThreadError:
            if is_last:
                self._send()
            self._is_sending = False  # Otherwise a later call tries again.

    def finish(self, stdout: bytes, stderr: bytes) -> Task[None]:
        """Takes the job's whole output, and waits until the callback has had all of it."""
        self.add(stdout[self.bytes_given[0] :], stderr[self.bytes_given[1] :], is_last=True)
        while self._is_sending:
            yield Wait()

    def _send(self) -> None:
        while True:
            with self._lock:
                unsent, self._unsent, is_complete = self._unsent, [[], []], self._is_complete
                if not unsent[0]:
                    self._is_sending = False
                    break
            for stream, decoder, pieces in zip(_STREAMS, self._decoders, unsent, strict=True):
                if text := decoder.decode(b"".join(pieces), is_complete):
                    self._call(stream, text)
        self._on_drained()

    def _call(self, stream: str, text: str) -> None:
        try:
            if self._callback:
                self._callback(stream, text)
        except BaseException as error:  # Its message could quote the output, so only its type is logged.
            self._callback = None
            LOGGER.error("on_output raised %s, and is not called again for this job", type(error).__name__)
