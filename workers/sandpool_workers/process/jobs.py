"""A confined worker's work: taking up a layer, running each job, and cleaning up after it."""

from typing import NoReturn

import msgspec

from sandpool_workers.engines.base import JobInput
from sandpool_workers.memory.layers import BadLayerError
from sandpool_workers.process.pipe import Pipe
from sandpool_workers.process.result_log import ResultLog
from sandpool_workers.sandbox import Sandbox
from sandpool_workers.wire import frames, messages
from sandpool_workers.wire.messages import Keep, Kept, Report

_read_runs = msgspec.json.Decoder(list[messages.Run]).decode
_read_enter = msgspec.json.Decoder(messages.Enter).decode
_BAD_LAYER = Report("script_error", "the session's saved state does not fit this engine, so its dump was damaged")
_HELD_BYTES = 1 << 16  # Frames up to this size wait for the report, so that a small cell is answered in one write.


class JobLoop:
    def __init__(self, sandbox: Sandbox, pipe: Pipe, inputs: memoryview, log: ResultLog) -> None:
        self._sandbox, self._pipe, self._inputs, self._log = sandbox, pipe, inputs, log
        self._has_bad_layer = False

    def serve(self) -> NoReturn:
        while True:
            frame = self._pipe.receive(messages.RUN, messages.ENTER, messages.PATCH, messages.LEAVE)
            if frame.kind == messages.RUN:
                self._run(_read_runs(frame.payload))
                continue
            try:
                if frame.kind == messages.ENTER:
                    self._has_bad_layer = False
                    self._sandbox.enter(_read_enter(frame.payload))
                elif frame.kind == messages.PATCH:
                    self._sandbox.layers.apply(frame.payload)
                else:
                    self._sandbox.leave()
            except BadLayerError:
                self._has_bad_layer = True

    def _part(self, span: messages.Span) -> memoryview:
        return self._inputs[span.offset : span.offset + span.size]

    def _job(self, run: messages.Run) -> JobInput:
        part = self._part
        sources = {alias: part(span) for alias, span in run.sources.items()} if run.sources else {}
        self._pipe.begin_job(run.max_tool_bytes, run.reports_sleep)
        file_list = part(run.file_list) if run.file_list else b""
        return JobInput(part(run.script), part(run.context), sources, file_list, run.keep >= Keep.CHANGES, run.is_call)

    def _run(self, runs: list[messages.Run]) -> None:
        """Runs a frame's jobs, which are all plain, or all calls of one prepared script."""
        sandbox, first, last = self._sandbox, runs[0], runs[-1]
        if first.keep:
            self._run_and_keep(self._job(first), first)
            return
        if first.is_call:
            clean_up = sandbox.return_to_layer
            clean_up()
            if sandbox.dedicate_if_worth_it():
                self._pipe.send(messages.DEDICATED)
        else:
            clean_up = sandbox.reset
            sandbox.leave()
        for run in runs:
            report = sandbox.run(self._job(run), run)
            payload = messages.encode(report) if report else b""
            if run is last or not self._log.add(payload, sandbox.seconds_running):
                break
            clean_up()
        self._pipe.send(messages.DONE, payload)
        # This comes after the report, so that it overlaps with the coordinator's own work. But without tracking, it
        # costs so much to return to a layer that this waits until the next job is known to need it.
        if not first.is_call or sandbox.snapshot.tracker.is_on or sandbox.layers.is_dedicated:
            clean_up()

    def _run_and_keep(self, job: JobInput, run: messages.Run) -> None:
        """Runs a job and sends what it changed. The memory stays, in case the next cell comes to this worker."""
        if self._has_bad_layer:
            self._pipe.send(messages.DONE, messages.encode(_BAD_LAYER))
            return
        self._sandbox.has_layer = True
        report, kept, unsent = self._sandbox.run(job, run), None, b""
        if not (report and report.reason in messages.LIMIT_REASONS):
            for piece in self._sandbox.keep(run.keep):
                if isinstance(piece, Kept):
                    unsent += frames.pack(messages.KEPT, messages.encode(kept := piece))
                elif len(unsent := unsent + frames.pack(messages.PATCH, piece)) > _HELD_BYTES:
                    self._pipe.write(unsent)
                    unsent = b""
        self._pipe.write(unsent + frames.pack(messages.DONE, messages.encode(report) if report else b""))
        if kept:
            self._sandbox.settle(kept)
        elif not self._sandbox.layers.is_dedicated:  # The coordinator ends a dedicated worker whose cell was undone.
            self._sandbox.leave()
