"""The soak's prepared scripts.

Each call counts itself in a global, and returns that count with its script's number and its own. So an answer that is
another call's or another script's shows, and so does a call that did not start from the state just after loading.
"""

import itertools
import random
import time
from collections import Counter
from collections.abc import Iterator

from soak_sessions import TENANTS

from sandpool import Limits, Pool, PreparedScript, Result, SandpoolError, UnavailableError

CALLS_OF_A_SCRIPT, CALLS_ONE_BY_ONE = 2000, 20
KINDS = {"small": 2000, "error": 20, "sleep": 4, "spin": 1}
REASONS = {"error": "script_error", "spin": "cpu_limit"}
LIMITS = Limits(max_cpu_ms=50)
SCRIPTS = {
    "javascript": """
let calls = 0;
async function call([kind, n]) {
  calls += 1;
  if (kind === "error") null.x;
  if (kind === "sleep") await new Promise((wake) => setTimeout(wake, 5));
  while (kind === "spin");
  return [args.script, n, calls];
}""",
    "python": """
import time
calls = []
def call(given):
    kind, n = given
    calls.append(n)
    if kind == "error": 1 / 0
    if kind == "sleep": time.sleep(0.005)
    while kind == "spin": pass
    return [args["script"], n, len(calls)]""",
    "jq": 'if .[0] == "error" then error elif .[0] == "spin" then (def f: f; f) else [$script, .[1], 1] end',
}


class Caller:
    """One thread's prepared scripts, one after another."""

    def __init__(self, pool: Pool, seed: int) -> None:
        self._pool, self._random = pool, random.Random(seed)
        self.counts = Counter[str]()

    def run(self, numbers: range) -> Iterator[str]:
        """Makes a call for each number, and yields each violation."""
        for start in range(0, len(numbers), CALLS_OF_A_SCRIPT):
            own, tenant = numbers[start : start + CALLS_OF_A_SCRIPT], self._random.choice(TENANTS)
            calls = list(zip(self._random.choices(list(KINDS), list(KINDS.values()), k=len(own)), own, strict=True))
            with self._prepare(own[0], tenant) as script:
                singly = (self._call(script, call) for call in calls[:CALLS_ONE_BY_ONE])
                results = itertools.chain(singly, script.map(calls[CALLS_ONE_BY_ONE:]))
                for (kind, number), result in zip(calls, results, strict=True):
                    if fault := self._fault_in(result, kind, [own[0], number, 1], tenant):
                        yield f"call {number} ({kind}, {script.language}) {fault}"

    def _prepare(self, number: int, tenant: str | None) -> PreparedScript:
        language = self._random.choice(list(SCRIPTS))
        options = {"entry": None if language == "jq" else "call", "args": {"script": number}, "tenant": tenant}
        for _ in range(100):
            try:
                return self._pool.prepare(language, SCRIPTS[language], limits=LIMITS, **options)
            except SandpoolError as error:
                if error.failure.reason not in ("worker_crashed", "worker_start_failed"):
                    raise
                time.sleep(0.2)
        raise RuntimeError("the pool stays unavailable")

    @staticmethod
    def _call(script: PreparedScript, argument: tuple[str, int]) -> Result:
        try:
            return script.call(argument)
        except UnavailableError as error:
            assert error.result is not None
            return error.result

    def _fault_in(self, result: Result, kind: str, expected: list[int], tenant: str | None) -> str | None:
        reason = result.failure and result.failure.reason
        self.counts[reason or "success"] += 1
        if result.tenant != tenant:
            return f"has the tenant {result.tenant}"
        if reason not in (REASONS.get(kind), "worker_crashed", "worker_start_failed"):
            return f"ended with {result.failure or 'success'}"
        return None if reason or result.values == [expected] else f"gave {result.values!r:.60}"
