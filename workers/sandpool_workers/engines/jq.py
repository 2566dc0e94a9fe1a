"""jq. What takes the place of its command line is in guests/jq."""

import re
from collections.abc import Collection, Iterator, Sequence

from sandpool_workers.engines.base import Engine

# The flags that take no value, by their long names, each with the spelling that the guest is given.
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
    "--raw-output0": "--raw-output0",
}
_ALL_FLAGS = f"{' '.join(FLAGS.values())} --indent N"
_INDENT = re.compile(r"--indent(?:[= ](.*))?", re.DOTALL)


def _spelt_out(flags: Sequence[str]) -> Iterator[str]:
    given = iter(flags)
    for flag in given:
        if indent := _INDENT.fullmatch(flag):
            if not re.fullmatch(r"-1|[0-7]", spaces := next(given, "") if indent[1] is None else indent[1]):
                raise ValueError(f"--indent takes a number of spaces from 0 to 7, not {spaces!r:.80}")
            yield f"--indent={spaces}"
            continue
        is_joined = len(flag) > 2 and flag[0] == "-" and flag[1] != "-"
        for single in (f"-{letter}" for letter in flag[1:]) if is_joined else [FLAGS.get(flag, flag)]:
            if single not in FLAGS.values():
                raise ValueError(f"the jq flag {flag!r:.80} is not allowed; give any of {_ALL_FLAGS}")
            yield single


class Jq(Engine):
    language = "jq"
    suffixes = (".jq",)
    stack_bytes = 16 << 20
    idle_script = b"[1] | map(select(. > 1))[]"
    memory_advice = "jq needs up to 20 times a document's size; for a large one, use --stream or JSON lines"
    guide = f"""\
Write a jq 1.8 filter. Its results are written as compact JSON, one a line.
- A source called "input" is jq's ordinary input, and must then be the only source. Otherwise `.` is an object of the \
sources' texts by alias: use `.log | split("\\n")` or `.data | fromjson`.
- Each argument is `$name`, and all are in `$ARGS.named`.
- Flags: {_ALL_FLAGS}. There are no modules, files or environment."""

    def checked_flags(self, flags: Sequence[str], aliases: Collection[str]) -> tuple[str, ...]:
        # Of a repeated flag, the last is kept, because a later flag overrides an earlier one in jq.
        checked = tuple(dict.fromkeys(reversed(list(_spelt_out(flags)))))[::-1] if flags else ()
        if "input" in aliases and len(aliases) > 1:
            raise ValueError(
                "for jq, the source called input must be the only one; give it another alias to read several"
            )
        if aliases and "input" not in aliases and (raw := {"-R", "--seq"}.intersection(checked)):
            raise ValueError(
                f"{min(raw)} reads the source called input; other sources come as an object of texts by alias"
            )
        return checked
