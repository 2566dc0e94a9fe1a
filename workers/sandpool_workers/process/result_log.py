"""Where a worker puts the results of a frame's jobs, all but the last. It is in the buffer, so a kill loses none."""

from sandpool_workers.wire import buffer
from sandpool_workers.wire.buffer import OUTPUT_AT, PROGRESS, REPORT_AT, RESULT, RESULTS_ROOM

_USED, _ENDED = buffer.RESULT_BYTES_AT // 4, buffer.END_FRAME_AT // 4
_ZEROS = memoryview(bytes(RESULTS_ROOM))


class ResultLog:
    def __init__(self, shared: memoryview, layout: buffer.Layout) -> None:
        self._shared, self._log = shared, shared[layout.log_at : layout.log_at + RESULTS_ROOM]
        self._words = shared[:REPORT_AT].cast("I")  # Each is written in one piece, which `struct` would not do.
        self._channels = [OUTPUT_AT + index * layout.stride for index in range(3)]

    def add(self, report: bytes, seconds: float) -> bool:
        """Moves the output of the job that has just run to the log. Returns False if the frame must end with it."""
        shared, used = self._shared, self._words[_USED]
        _, stdout, stderr, value, _, said, _, flags, _ = PROGRESS.unpack_from(shared)
        at, sizes = used + RESULT.size, (stdout, stderr, value)
        if flags or self._words[_ENDED] or (end := at + stdout + stderr + value + len(report)) > RESULTS_ROOM:
            return False
        began, ended, pages = buffer.USAGE.unpack_from(shared, buffer.USAGE_AT)
        RESULT.pack_into(
            self._log, used, int(seconds * 1e6), int((ended - began) * 1e6), pages, stdout, stderr, value, len(report)
        )
        outputs = [shared[start : start + size] for start, size in zip(self._channels, sizes, strict=True) if size]
        for output in outputs:
            self._log[at : (at := at + len(output))] = output
        self._log[at:end] = report
        # This process may be killed between any two lines. Once the header is cleared, the job looks as if it had never
        # begun, and once it is in the log, it is done. Only then is its output wiped, or zeros could be taken for it.
        shared[: PROGRESS.size] = _ZEROS[: PROGRESS.size]
        self._words[_USED] = end
        for output in outputs:
            output[:] = _ZEROS[: len(output)]
        if said:
            shared[REPORT_AT : REPORT_AT + said] = _ZEROS[:said]
        return True
