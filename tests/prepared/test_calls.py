"""Checking a script, preparing it, and calling it: every call starts from the same state."""

import asyncio
import random

import pytest

from sandpool import Approve, Limits, Pool, RejectedError, ScriptError, Suspend, approval
from tests.pool.processes import run_first_in_fork_servers

COUNTER = {
    "javascript": "let n = 0; const seen = []; function f(x) { seen.push(x); return [++n, seen] }",
    "python": "n, seen = 0, []\ndef f(x):\n  global n; n += 1; seen.append(x); return [n, seen]",
}
BOTH = pytest.mark.parametrize("language", list(COUNTER))


@pytest.mark.parametrize(
    ("language", "good", "bad"),
    [
        ("javascript", "for (;;) await tools.t()", "1\nconst = 2"),
        ("typescript", "const n: number = 1; throw n", "1\nlet a: = 2"),
        ("python", "while True: await tools.t()", "1\ndef f(:"),
        ("jq", "error($n)", ".\n| $missing"),
    ],
)
def test_check_compiles_and_runs_nothing(pool, language, good, bad):
    called = []
    assert pool.check(language, good, args={"n": 1}, tools={"t": lambda: called.append(1)}) is None
    for check in (pool.check, pool.prepare, lambda *script: asyncio.run(pool.acheck(*script))):
        with pytest.raises(ScriptError) as raised:
            check(language, bad)
        assert (raised.value.failure.reason, raised.value.failure.line, called) == ("syntax_error", 2, [])


@pytest.mark.parametrize(
    ("language", "code", "entry"),
    [
        ("js", "function f(a, b) { return a + b }", "f"),
        ("js", "const f = async (a, b) => { await new Promise(setTimeout); return a + b }", "f"),
        ("js", "export function f(a, b) { return a + b }", "f"),
        ("js", "import 'path'; const f = (a, b) => a + b", "f"),
        ("js", "const g = (a, b) => a + b; export { g as f }; const f = 0", "f"),
        ("js", "export default (a, b) => a + b", "default"),
        ("js", "function escape(a, b) { return a + b }", "escape"),
        ("js", "function toString(a, b) { return a + b }", "toString"),
        ("js", "module.exports = (a, b) => a + b", "default"),
        (
            "js",
            "module.exports = { n: 0, f(a, b) { return a + b + this.n } }; if (require.main === module) throw 1",
            "f",
        ),
        ("js", "const n = await 0; export const f = (a, b) => a + b + n; if (import.meta.main) throw 1", "f"),
        ("ts", "export default function (a: number, b: number): number { return a + b }", "default"),
        ("python", "def f(a, b): return a + b\nif __name__ == '__main__': 1 / 0", "f"),
        ("python", "import asyncio; n = await asyncio.sleep(0, 0)\nasync def f(a, b): return a + b + n", "f"),
        ("python", "import dataclasses as d\n@d.dataclass\nclass P: n: int\nf = lambda a, b: P(a + b).n", "f"),
    ],
)
def test_an_entry_is_a_top_level_function_or_an_export(pool, language, code, entry):
    with pool.prepare(language, code, entry=entry) as script:
        assert [script.call(1, n).check().value for n in (1, 2)] == [2, 3]


@pytest.mark.parametrize(
    ("language", "code"),
    [("js", "readJson().n * args.k"), ("python", "read_json()['n'] * args['k']"), ("jq", ".n * $k")],
)
def test_without_an_entry_a_call_runs_the_script_on_its_argument(pool, language, code):
    with pool.prepare(language, code, args={"k": 2}) as script:
        assert script.call({"n": 4}).values == [8]
        assert [result.values for result in script.map({"n": n} for n in range(300))] == [[2 * n] for n in range(300)]
        assert script.call({"n": 4}).code_sha256 == pool.run(language, code).code_sha256
        with pytest.raises(RejectedError, match="takes one argument"):
            script.call()


@BOTH
@pytest.mark.parametrize("is_tracked", [True, False])
def test_every_call_starts_from_the_same_state_even_once_a_worker_is_dedicated(language, is_tracked, monkeypatch):
    if not is_tracked:
        run_first_in_fork_servers(monkeypatch, "import sandpool_workers.memory.tracking as t; t.PAGEMAP_SCAN += 1")
    large = "; big = Array(3e5).fill(1)" if language == "javascript" else "\nbig = [1] * 10**6"
    grow = "function g(x) { big.fill(x); return f(Array(1e6).fill(x).length) }"
    grow = f"; {grow}" if language == "javascript" else "\ndef g(x): big[:] = [x] * 10**6; return f(len(big))"
    with Pool(language, workers=1) as pool:
        for code, entry, count in ((COUNTER[language], "f", 300), (COUNTER[language] + large + grow, "g", 120)):
            with pool.prepare(language, code, entry=entry) as script:
                count = count if is_tracked else 30
                expected = [[1, [n if entry == "f" else 10**6]] for n in range(count)]
                assert [result.check().value for result in script.map(range(count))] == expected
                idle = pool._coordinator.runner._workers.groups[language]._idle
                assert entry == "f" or any(worker.is_dedicated for worker in idle)
                assert pool.run(language, "seen").status == "failed"
                assert script.call(0).value == expected[0]
        assert pool.status()["pool"]["sessionBytes"] == 0


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("js", "Math.random(); const f = () => Math.random()"),
        ("js", "crypto.randomUUID(); const f = () => crypto.randomUUID()"),
        ("python", "import random; random.random(); f = lambda _: random.random()"),
        ("python", "import random; own = random.Random(); f = lambda _: own.random()"),
    ],
)
def test_random_numbers_are_fresh_in_each_call(pool, language, code):
    with pool.prepare(language, code, entry="f") as script:
        assert len({result.check().value for result in script.map(range(50))}) == 50


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("js", "const fs = require('fs'), a = fs.readFileSync('a', 'utf8'); fs.writeFileSync('top', '');"
         "const f = async (x) => (fs.appendFileSync('a', x), [a, readText('s'), await tools.t(x)])"),
        ("python", "a = open('a').read(); open('top', 'w').close(); log = open('a', 'a')\n"
         "async def f(x): log.write(x); return [a, read_text('s'), await tools.t(x)]"),
    ],
)  # fmt: skip
def test_files_sources_and_tools_apply_to_each_call(pool, language, code):
    options = {"files": {"a": "1"}, "sources": {"s": "text"}, "tools": {"t": str.upper}}
    with pool.prepare(language, code, entry="f", **options) as script:
        for result, x in zip(script.map("xy"), "xy", strict=True):
            assert (result.check().value, result.files) == (["1", "text", x.upper()], {"a": b"1" + x.encode()})


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("js", "function f(x) { console.log('seen'); return x ? new Set([x]) : [() => 1, Symbol(), NaN] }"),
        ("python", "def f(x): print('seen'); return {x} if x else object()"),
    ],
)
def test_what_an_entry_returns_is_its_answer_whatever_it_printed(pool, language, code):
    with pool.prepare(language, code, entry="f") as script:
        assert (script.call(2**70).value, script.call(1).stdout) == ([2**70], "seen\n")
        assert "which f returned, cannot be returned" in script.call(0).failure.message


@pytest.mark.parametrize(
    ("language", "code", "cause"),
    [
        ("js", "function g() {}", "no top-level function or export called f; it has g"),
        ("js", "const f = 1", "not a function"),
        ("js", "null.a", "TypeError"),
        ("js", "process.exit(0)", "ended its process"),
        ("js", "await tools.ask()", "only a call can wait"),
        ("python", "def g(): pass", "no top-level function called f; it has g"),
        ("python", "while True: pass", "timed out"),
    ],
)
def test_a_script_that_cannot_be_prepared_says_why_and_holds_nothing(pool, language, code, cause):
    def ask():
        raise Suspend

    before = pool.status()["pool"]["sessionBytes"]
    with pytest.raises(ScriptError, match=cause):
        pool.prepare(language, code, entry="f", tools={"ask": ask}, limits=Limits(timeout_ms=300))
    assert pool.status()["pool"]["sessionBytes"] == before


def test_misuse_is_refused_with_its_cause(pool):
    for language, options, cause in [
        ("jq", {"entry": "f"}, "has no entry"),
        ("js", {"entry": "f()"}, "must be the name"),
        ("js", {"input": "1"}, "each call's argument"),
    ]:
        with pytest.raises(RejectedError, match=cause):
            pool.prepare(language, "1", **options)
    with pool.prepare("js", "f = (x) => x", entry="f", limits=Limits(max_input_bytes=99)) as script:
        results = list(script.map([1, object(), "x" * 99, float("nan"), 2]))
        assert [result.status for result in results] == ["success", *["rejected"] * 3, "success"]
    with pytest.raises(RejectedError, match="closed"):
        script.call(1)


@pytest.mark.parametrize(
    ("language", "code", "entry"),
    [
        (
            "js",
            "const a = [Math.random(), await tools.pay(0)]; f = async (n) => [a, Date.now(), await tools.pay(n)]",
            "f",
        ),
        ("python", "import random; [random.random(), read_text('s'), await tools.pay(read_json())]", None),
    ],
)
def test_a_call_is_suspended_resumed_and_replayed_after_its_script_is_closed(pool, language, code, entry):
    paid = []

    def pay(cents):
        if cents and approval() is None:
            raise Suspend
        paid.append(cents)

    with pool.prepare(language, code, entry=entry, tools={"pay": pay}, sources={"s": "t"}, record=True) as script:
        first = script.call(5)
    last = pool.resume(first.recording, {first.pending[0].id: Approve()}, tools={"pay": pay}).check()
    assert (pool.replay(last.recording).check().value, paid) == (last.value, [0, 5] if entry else [5])


def test_a_prepared_script_in_asyncio(pool):
    async def double(n):
        return 2 * n

    async def main():
        async with await pool.aprepare(
            "js", "f = (n) => tools.double(n)", entry="f", tools={"double": double}
        ) as script:
            return [result.value for result in await asyncio.gather(*map(script.acall, range(3)))]

    assert asyncio.run(main()) == [0, 2, 4]


def test_a_thousand_scripts_are_called_at_random_within_the_limit_on_their_memory():
    with Pool("js", workers=2, max_session_bytes=16 << 20) as pool:
        scripts = [pool.prepare("js", f"let n = {n}; f = () => n++", entry="f") for n in range(1000)]
        for n in random.Random(1).choices(range(1000), k=1500):
            assert scripts[n].call().value == n
        assert pool.status()["pool"]["sessionBytes"] < 16 << 20
        with pytest.raises(ScriptError, match="maxSessionBytes"):
            pool.prepare("js", "a = new Uint8Array(16e6).fill(1); f = () => 1", entry="f")


@pytest.mark.parametrize("entry", ["escape", "structuredClone", "toString"])
def test_a_built_in_function_never_stands_in_for_a_missing_entry(pool, entry):
    with pytest.raises(ScriptError, match=f"no top-level function or export called {entry}"):
        pool.prepare("js", "function g() {}", entry=entry)


def test_many_calls_of_a_jq_filter_make_no_worker_take_a_copy_of_its_image(monkeypatch):
    # This stands for thousands of calls. Where the kernel cannot track pages, a worker does need its own image.
    hasten = "from sandpool_workers.memory.layers import Layers; Layers.is_worth_making_image = lambda _, on: on"
    run_first_in_fork_servers(monkeypatch, hasten)
    with Pool("jq", workers=1) as pool, pool.prepare("jq", ". + 1") as script:
        idle = pool._coordinator.runner._workers.groups["jq"]._idle
        assert [script.call(n).values for n in range(50)] == [[n + 1] for n in range(50)]
        assert not any(worker.is_dedicated for worker in idle)
