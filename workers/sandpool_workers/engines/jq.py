"""jq, run as its own command-line program."""

import codecs
import re
from collections.abc import Callable, Collection, Sequence

import msgspec

from sandpool_workers.engines.base import Ending, Engine, Imports, JobInput, Part, Stop
from sandpool_workers.engines.jq_builtins import Builtins
from sandpool_workers.wire.messages import Context, Report

FLAGS = {
    "--raw-output": "-r",
    "--join-output": "-j",
    "--compact-output": "-c",
    "--slurp": "-s",
    "--null-input": "-n",
    "--raw-input": "-R",
    "--sort-keys": "-S",
    "--ascii-output": "-a",
    "--exit-status": "-e",
    "--tab": "--tab",
    "--stream": "--stream",
    "--seq": "--seq",
}
_READING_FLAGS = {"-s", "-n", "-R", "--stream", "--seq"}
_STATIC_DATA_BYTES = 400_000
# jq's exit status tells only of the last input, and a filter can print anything to stderr. So the first byte of each of
# jq's own error formats becomes one that no filter can produce; guests/jq/glue.wat reports it and puts the "j" back.
_MARK = 0xFF
_MARKED = (rb"jq: error \(at %s\)", rb"jq: parse error: %s")
_NOT_COMPILED, _FAILED = 3, 5
_COMPILE_ERRORS = re.compile(rb"jq: \d+ compile errors?\n\Z")
_MOST_ARGUMENTS = 4096
_MOST_MESSAGE_BYTES = 2000
_read_context = msgspec.json.Decoder(Context).decode
_read_args = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode  # Raw keeps the digits that each came with.


def _short(flags: Sequence[str]) -> set[str]:
    return {FLAGS.get(flag, flag) for flag in flags}


class Jq(Engine):
    language = "jq"
    suffixes = (".jq",)
    stack_bytes = 16 << 20
    idle_script = b"[1] | map(select(. > 1))[]"
    max_memory = 256 << 20
    memory_advice = "jq needs up to 20 times a document's size; for a large one, use --stream or JSON lines"
    guide = """\
Write a jq 1.8 filter. Its results are written as compact JSON, one a line.
- A source called "input" is jq's ordinary input, and must then be the only source. Otherwise `.` is an object of the \
sources' texts by alias: use `.log | split("\\n")` or `.data | fromjson`.
- Each argument is `$name`, and all are in `$ARGS.named`.
- Flags: -r -j -c -s -n -R -S -a -e --tab --stream --seq. There are no modules, files or environment."""

    def problem_with(self, aliases: Collection[str], flags: Sequence[str]) -> str | None:
        if unknown := [flag for flag in flags if FLAGS.get(flag, flag) not in FLAGS.values()]:
            return f"the jq flag {unknown[0]!r:.80} is not allowed; give any of {' '.join(FLAGS.values())}, one by one"
        if "input" in aliases and len(aliases) > 1:
            return "for jq, the source called input must be the only one; give it another alias to read several"
        if aliases and "input" not in aliases and (raw := _short(flags) & {"-R", "--seq"}):
            return f"{min(raw)} reads the source called input; other sources come as an object of texts by alias"
        return None

    def imports(self, memory: Callable[..., memoryview]) -> Imports:
        from sandpool_workers.engines.jq_calendar import Calendar

        calendar = Calendar(memory)
        return {
            "gmtime": ("qI>", calendar.gmtime),
            "timegm": ("I>q", calendar.timegm),
            "strptime": ("III>I", calendar.strptime),
        }

    def prepare(self, memory: memoryview) -> None:
        static = bytes(memory[:_STATIC_DATA_BYTES])
        self._builtins = Builtins(static)
        for found in re.finditer(b"|".join(_MARKED), static):
            memory[found.start()] = _MARK

    def load(self, job: JobInput, memory: memoryview) -> list[Part]:
        """The command line, and standard input."""
        script, flags = bytes(job.script), job.flags
        try:
            context = _read_context(job.context)
            args = _read_args(context.args)
        except ValueError as error:
            raise Stop("script_error", f"jq cannot be given these args: {error}") from None
        if len(args) > _MOST_ARGUMENTS:
            raise Stop("script_error", f"jq takes at most {_MOST_ARGUMENTS} args; put more inside one, or in a source")
        command = [b"jq", b"-c", b"--unbuffered", *(flag.encode() for flag in flags)]
        for name, value in args.items():
            command += (b"--argjson", name.encode(), bytes(value))
        command += (b"--", script)
        if any(b"\0" in word for word in command):
            raise Stop(
                "syntax_error", r"a jq filter or argument name cannot hold a zero byte; in a string, write \u0000"
            )
        self._builtins.keep_those_used_by(script, memory)
        stdin: Part = b""
        # An empty pipe is the input only under -e, which must then fail as it does in jq. Otherwise it is no source,
        # because a caller that pipes nothing on purpose cannot be told from it.
        aliases = context.aliases if "-e" in _short(flags) else context.sources
        if aliases == ["input"]:
            stdin = job.sources["input"]
            if _short(flags) & {"-R", "-s"} == {"-R"}:
                # As in the other languages, lines end at CRLF too, and the first has no byte order mark.
                text = bytes(stdin).removeprefix(codecs.BOM_UTF8)
                stdin = text.replace(b"\r\n", b"\n") if b"\r" in text else text
        elif aliases or not _short(flags) & _READING_FLAGS:
            stdin = msgspec.json.encode({alias: str(job.sources[alias], "utf-8") for alias in aliases})
        return [b"\0".join(command) + b"\0", stdin]

    def explain(self, ending: Ending) -> Report | None:
        if not (ending.said or ending.exit_code):
            return None
        at = int.from_bytes(ending.said, "little") if ending.said else max(0, len(ending.stderr) - _MOST_MESSAGE_BYTES)
        said = str(ending.stderr[at : at + _MOST_MESSAGE_BYTES], "utf-8", "replace").strip()
        report = Report("script_error", said, exit_code=ending.exit_code or _FAILED)
        if ending.said:
            report.message = said.partition("\njq: ")[0]  # the first of perhaps one error for each input
        elif ending.exit_code == _NOT_COMPILED and _COMPILE_ERRORS.search(ending.stderr[-40:]):
            said = str(ending.stderr[:_MOST_MESSAGE_BYTES], "utf-8", "replace").strip()
            line = re.search(r"at <top-level>, line (\d+)", said)
            report.reason, report.message, report.line = "syntax_error", said, int(line[1]) if line else None
        else:
            report.message = f"jq exited with status {ending.exit_code}" + (f": {said}" if said else "")
        return report
