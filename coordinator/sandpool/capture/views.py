"""A recording as rows for a model, as prose for a person, and as JSON for a program."""

from typing import Any

from sandpool.capture.picks import close_gaps
from sandpool.capture.recording import Recording
from sandpool.model.row_budget import DEFAULT_ROW_BYTES
from sandpool.rows.builder import Rows
from sandpool.rows.escaping import clip, escape, size
from sandpool.rows.lines import Line
from sandpool.rows.views import add_failure, add_recovery
from sandpool.vault.wire import store_answer

_PROSE_GAP_LINES = 6
_PROSE_LINE_BYTES = 500


def capture_rows(recording: Recording, max_bytes: int = DEFAULT_ROW_BYTES) -> str:
    rows, ending, picks, stored = Rows(max_bytes), recording.ending, recording.picks, recording.stored
    signal = [f"signal={ending.signal}"] if ending.signal else []
    raw = [f"raw={stored.output_id}"] if stored else []
    rows.keep("capture", recording.status, f"exit={ending.exit_code}", *signal, f"parser={picks.parser}", *raw)
    if picks.summary:
        rows.note("s", picks.summary)
    add_failure(rows, recording.failure)
    for warning in recording.warnings:
        rows.note("w", warning)
    for name, sample in recording.samples.items():
        # Fill in tiny gaps, since a blank line or two cost less than the `p` row that skipping them would need.
        rows.quote(name, close_gaps(picks.kept[name], picks.lines[name], max_lines=2, max_chars=8), sample.total)
    if stored:
        totals = {name: sample.total for name, sample in recording.samples.items()}
        add_recovery(rows, stored.output_id, stored.recoverability, totals)
    return rows.render()


def _within(lines: dict[str, list[Line]], max_bytes: int) -> list[tuple[str, Line]]:
    """Returns the best lines that fit, each with its stream. They are in order, with stdout first."""
    chosen: list[tuple[str, Line]] = []
    for _, name, line in sorted((one.rank, stream, one) for stream in lines for one in lines[stream]):
        if (max_bytes := max_bytes - min(size(line.text), _PROSE_LINE_BYTES) - 1) < 0 and chosen:
            break
        chosen.append((name, line))
    return sorted(chosen, key=lambda one: (one[0] != "stdout", one[1].number))


def capture_prose(recording: Recording, max_bytes: int = DEFAULT_ROW_BYTES) -> str:
    """Returns the view for a person.

    Unlike rows, it fills in the gaps between nearby lines, so that a failure reads as one passage.
    """
    ending, picks, stored = recording.ending, recording.picks, recording.stored
    outcome = f"was killed by {ending.signal}" if ending.signal else f"exited with status {ending.exit_code}"
    text = [] if ending.start_error else [f"The command {outcome}" + (f": {picks.summary}." if picks.summary else ".")]
    # Gaps are filled only with what the chosen lines leave of the budget, so that they never displace one.
    last = max((line.rank for chosen in picks.lines.values() for line in chosen), default=0)
    lines = {
        name: close_gaps(picks.kept[name], chosen, _PROSE_GAP_LINES, max_bytes, last)
        for name, chosen in picks.lines.items()
    }
    previous = None
    for name, line in _within(lines, max_bytes):
        if line.alike or (name, line.number - 1) != previous:
            alike = f", the first of {line.alike} alike" if line.alike else ""
            text.append(f"\nFrom {name}, line {line.number} of {recording.samples[name].total}{alike}:")
        text.append(clip(escape(line.text), _PROSE_LINE_BYTES))
        previous = name, line.number
    text += [""] * bool(previous) + [f"Warning: {warning}." for warning in recording.warnings]
    if recording.failure:
        text.append(("" if ending.start_error else "The output was not stored: ") + escape(recording.failure.message))
    elif stored and stored.recoverability == "exact":
        text.append(f"For all of it: sandpool retrieve {stored.output_id} --stream combined")
    elif stored:
        text.append(f"Only metadata was kept, as {stored.output_id}.")
    return "\n".join(text) + "\n"


def capture_answer(recording: Recording, max_bytes: int = DEFAULT_ROW_BYTES) -> dict[str, Any]:
    ending, picks, failure = recording.ending, recording.picks, recording.failure
    answer: dict[str, Any] = {
        "status": recording.status,
        "exitCode": ending.exit_code,
        "signal": ending.signal,
        "parser": picks.parser,
        "summary": picks.summary,
        "lines": [
            {"stream": name, "line": line.number, "text": line.text} | ({"alike": line.alike} if line.alike else {})
            for name, line in _within(picks.lines, max_bytes)
        ],
        "totalLines": {name: sample.total for name, sample in recording.samples.items()},
        "persistence": {"status": "not_persisted", "recoverability": "none"},
    }
    if recording.stored:
        answer |= store_answer(recording.stored)
    if recording.warnings:
        answer["warnings"] = recording.warnings
    if failure:
        answer["failure"] = {name: getattr(failure, name) for name in ("kind", "reason", "message", "retryable")}
    return answer
