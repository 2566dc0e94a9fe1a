import time

import pytest


def js(pool, code, **options):
    return pool.run("javascript", code, **options)


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("null", None),
        ("const sum = n => n && n + sum(n - 1); sum(2000)", 2001000),
        ("(async () => { await null; return {n: 42} })()", {"n": 42}),
        ("const n = await Promise.resolve(6); n * 7", 42),
        ("undeclared = 1; with ({a: 2}) a + undeclared", 3),
        ("const args = 1, sources = 2; let tools = 3; args + sources + tools", 6),
        ("2n ** 70n", 2**70),
        ("const n = 2; {count: n}; // the result\n/* done */", {"count": 2}),
        ("const a = 'x; // y'; {a} // both", {"a": "x; // y"}),
        ("const n = 2; {count: n}", {"count": 2}),
        ("const a = 1\n{\n  a,\n  'b': {\n    c: [2]\n  },\n};\n", {"a": 1, "b": {"c": [2]}}),
        ("if (false) return\n{a: 1, b: 2}", {"a": 1, "b": 2}),
        ("const a = 5\nif (a)\n{ a }", 5),
        ("1; // {a: 2}\n3 // ; {a: 2}", 3),
        ("['b', 'A', 'C', 'é', 'a', 'e', 'f'].sort((a, b) => a.localeCompare(b)).join('')", "aAbCeéf"),
        ("[new Date(0), new (class { a = 1 }), {b: undefined}]", ["1970-01-01T00:00:00.000Z", {"a": 1}, {}]),
        ("new Date(2026, 0, 1).toISOString()", "2026-01-01T00:00:00.000Z"),
        ("function f() { f() } try { f() } catch (e) { e.name }", "RangeError"),
        ("Array.prototype.map = JSON.stringify = Object.keys = null; [1, {a: 2}]", [1, {"a": 2}]),
        ("const p = Promise.reject(1); await p.catch(() => 'handled')", "handled"),
        ("#!/usr/bin/env node\n1", 1),
        ("[typeof module, typeof exports, typeof fetch, typeof std, typeof os].join()", ",".join(["undefined"] * 5)),
    ],
)
def test_the_last_expression_is_the_value(pool, code, value):
    result = js(pool, code).check()
    assert (result.has_value, result.value) == (True, value)


@pytest.mark.parametrize("code", ["", "const a = 1", "undefined", "if (true) return", "console.log(1)"])
def test_a_script_may_have_no_value(pool, code):
    assert not js(pool, code).check().has_value


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("const n = await 6\nif (n) return n * 7", 42),
        ("if (args.stop) return 0\n6 * 7", 42),
        ("if (args.stop) return 0; 6 * 7; // the answer", 42),
        ("if (args.stop) { return 0 }\n[6, 7]", [6, 7]),
        ("if (args.stop) return 0\nconst a = [1, 2]\na\n  .map(n => { return n * 2 })\n  .join(';')", "2;4"),
        ("if (args.stop) return 0\n40\n+ 2", 42),
        ("if (args.stop) return 0\nconst f = n => n\n;({a: `x\ny`})", {"a": "x\ny"}),
        ("if (args.stop) return 0\n6 * 7 // not; 1", 42),
        ("if (args.stop) return 0\nconst a = 40\n+ 2", None),
        ("if (args.stop) return 0; 5; /* done */", 5),
        pytest.param("if (args.stop) return 0;\n[\n" + "1,\n" * 300 + "].length", 300, id="long"),
        pytest.param("let a = 1;\n" + "/" * 80 + "\na++;\nreturn a;", 2, id="banner"),
        ("if (!args.stop) return 1\n2", 1),
        ("let n = 0\nif (args.stop) return 0\nif (n) n = 1; else n = 2\nn", 2),
    ],
)
def test_a_script_may_return_and_still_end_in_its_value(pool, code, value):
    assert js(pool, code).check().value == value


@pytest.mark.parametrize("first", ["const a = 5;", "const a = 5; if (args.stop) return;"])
@pytest.mark.parametrize(
    ("last", "value"),
    [
        ("\n// Result:\n{ total: a }", {"total": 5}),
        ("/* result */ { año: a, ['k']: 2 }", {"año": 5, "k": 2}),
        ("{['k']: a};;", {"k": 5}),
        ("function f() {} {a}", {"a": 5}),
        ("{...{a}, b: await a, c: /}/.source, d: `}${a}`}", {"a": 5, "b": 5, "c": "}", "d": "}5"}),
        ("{if: a, 1: 2}", {"if": 5, "1": 2}),
        ("{a: 1}\n{b: 2}", {"b": 2}),
        ("{x: 1, y: 2}['z'] ?? {a}", {"a": 5}),
        ("{a}\n[1, 2].length", 2),
        ("{x: 1, y: 2}['y']", 2),
    ],
)
def test_a_last_statement_that_can_be_an_object_is_one(pool, first, last, value):
    assert js(pool, first + last).check().value == value


@pytest.mark.parametrize(
    "block",
    [
        "{ writeText('ran') }",
        "{ // a comment\n if (a) { writeText('ran') } }",
        "{ while (a--) { writeText('ran') } }",
        "{ outer: for (;;) { writeText('ran'); break outer } }",
        "{ a; writeText('ran') }",
        "{ const b = class { c = 1 }; writeText('ran') }",
        "{ a = a++ / 1\n writeText('ran') }",
        "writeText('ran'); {}",
    ],
)
def test_a_real_last_block_is_still_a_block(pool, block):
    result = js(pool, f"let a = 1\n{block}").check()
    assert (result.stdout, result.has_value) == ("ran", False)


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("const rows = []; if (args.stop) return; for (const n of [1]) rows.push(n)", None),
        ("if (args.stop) return; 5; const a = 1", None),
        ("try { return 1 } finally { 2 }", 1),
        ("for (const n of [1, 2]) if (n > 1) return n", 2),
        ("return Promise.resolve(3)", 3),
        ("return f(); function f() { return 4 }", 4),
        ("var a = 1; eval('var b = a + 1'); return [b, 'a' in globalThis, this === globalThis]", [2, False, True]),
        ("'use strict'; try { undeclared = 1 } catch (e) { return e.name }", "ReferenceError"),
        ("if (args.stop) return; using a = {[Symbol.dispose]() {}}; 5", 5),
        ("#!/usr/bin/env node\nreturn 6 // done", 6),
        ("try { eval('return 1') } catch (e) { return e.name }", "SyntaxError"),
    ],
)
def test_a_script_that_returns_is_the_body_of_a_function(pool, code, value):
    assert js(pool, code).check().value == value


@pytest.mark.parametrize("rest", ["}); writeText('ran'); (function () {", "})(); (() => {", "}"])
def test_a_script_that_returns_has_no_wrapper_to_close(pool, rest):
    result = js(pool, f"return 1\n{rest}")
    assert (result.failure.reason, result.failure.line, result.stdout) == ("syntax_error", 2, "")


def test_evaluated_code_keeps_the_languages_own_rules(pool):
    assert js(pool, "eval('{a: 1}')").check().value == 1


def test_a_script_starts_in_three_mebibytes(pool):
    assert pool.status()["leastMemoryBytes"]["javascript"] <= 3 << 20


def test_the_clock_counts_from_the_start_of_the_job(pool):
    time.sleep(0.05)
    before = time.time()
    now, origin = js(pool, "[performance.now(), performance.timeOrigin]").check().value
    assert 0 <= now <= (time.time() - before) * 1000
    assert before * 1000 - 2 <= origin <= time.time() * 1000


@pytest.mark.parametrize(
    ("recursion", "depth"),
    [
        ("function f() { n++; f() }; f()", 4089),
        ("function f() { n++; [1].map(f) }; f()", 1658),
        ("async function f() { n++; await f() }; await f()", 1000),
    ],
)
def test_recursion_goes_thousands_deep_and_then_throws(pool, recursion, depth):
    name, reached = js(pool, f"let n = 0; try {{ {recursion} }} catch (e) {{ [e.name, n] }}").check().value
    assert (name, reached >= depth) == ("RangeError", True)


@pytest.mark.parametrize(
    "call",
    [
        "Math.max(...all) + 1",
        "[].push(...all)",
        "((...rest) => rest.length)(...all)",
        "(function (a) { return arguments.length }).apply(null, all)",
        "await (async (...rest) => rest.length)(...all)",
        "String.fromCharCode(...all).length",
    ],
)
def test_a_call_can_spread_a_hundred_thousand_arguments(pool, call):
    assert js(pool, f"const all = Array.from({{length: 1e5}}, (_, i) => i); {call}").check().value == 100_000


@pytest.mark.parametrize(
    ("code", "named"),
    [
        ("new Map([[1, 1]])", "Map"),
        ("({a: [new WeakSet()]})", "WeakSet"),
        ("[NaN]", "NaN"),
        ("1 / 0", "Infinity"),
        ("const o = {}; o.o = o", "circular"),
        ("() => 1", "function"),
        ("new Date(NaN)", "Date"),
        ("[Promise.resolve(1)]", "await it"),
        ("'\\ud83d'", "surrogate"),
    ],
)
def test_a_value_is_faithful_or_refused(pool, code, named):
    failure = js(pool, code).failure
    assert (failure.reason, named in failure.message) == ("script_error", True)
    result = js(pool, f"console.log('kept');{code}").check()
    assert (result.stdout, result.has_value, named in result.value_omitted) == ("kept\n", False, True)


def test_a_set_or_a_map_with_text_keys_is_a_value_if_nothing_was_printed(pool):
    code = "new Map([['b', new Set([1, new Set()])], ['10', 1n], ['2', new Map([['__proto__', 1]])]])"
    assert list(js(pool, code).check().value.items()) == [("b", [1, []]), ("10", 1), ("2", {"__proto__": 1})]
    assert "Map" in js(pool, f"console.log(1); {code}").check().value_omitted
    assert "circular" in js(pool, "const s = new Set(); s.add([s])").failure.message
    assert "NaN" in js(pool, "new Set([NaN])").failure.message


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("await new Promise(() => {})", "nothing will ever settle"),
        ("async function main() { throw new Error('boom') } main(); writeText('done')", "boom"),
        ("setTimeout(() => { throw new Error('late') }, 1)", "late"),
        ("queueMicrotask(() => { throw new Error('soon') })", "soon"),
        ("throw {code: 7}", '{"code":7}'),
        ("throw null", "null"),
        ("JSON.parse('{')", "SyntaxError"),
        ("await fetch('/data')", "no network"),
        ("JSON.stringify({id: 1n})", "JSON.rawJSON"),
        ("JSON.parse(input)", "readJson"),
        ("throw new Error('x'.repeat(1e6))", "xxx"),
        ("throw new Error('\\ud83d')", "\ufffd"),
        ("throw Object.defineProperty(new Error, 'message', {get() { throw 1 }})", ""),
    ],
)
def test_what_goes_wrong_while_it_runs_is_a_script_error(pool, code, said):
    failure = js(pool, code).failure
    assert (failure.reason, said in failure.message) == ("script_error", True), failure


@pytest.mark.parametrize("first", ["const a = 1", "if (args.stop) return"])
def test_an_error_names_the_scripts_own_lines_and_none_of_ours(pool, first):
    failure = js(pool, f"{first}\nfunction f() {{\n  null.x\n}}\nf()").failure
    assert (failure.type, failure.line) == ("TypeError", 3)
    assert "script.js:3" in failure.message
    assert "script.js:5" in failure.message
    assert "prelude" not in failure.message


@pytest.mark.parametrize(
    ("logged", "line"),
    [
        ("{a: [1, 2]}, 'x', 3, null, undefined", '{"a":[1,2]} x 3 null undefined'),
        ("", ""),
        ("1n, NaN, Symbol('s'), new Error('e')", "1 NaN Symbol(s) Error: e"),
        ("new Map([[1, {a: 2}]]), new Set(['a']), [NaN]", 'Map{1=>{"a":2}} Set["a"] [NaN]'),
        ("(o => o.self = o)(Object.create(null))", '{"self":[Circular]}'),
        ("'%s has %d%%', 'a', 5, 'more'", "a has 5% more"),
        ("'100%d'", "100%d"),
        ("'\\u{1F600}'.slice(0, 1) + '!'", "\ufffd!"),
    ],
)
def test_console_log_shows_data(pool, logged, line):
    assert js(pool, f"console.log({logged})").check().stdout == line + "\n"


def test_timers_run_in_order_and_the_script_waits_for_them(pool):
    code = """
        setTimeout(writeText, 30, 'c'); setTimeout(() => writeText('b')); clearTimeout(setTimeout(writeText, 1e9, 'x'))
        Promise.resolve().then(() => writeText('a'))
        let n = 0, id
        setTimeout(() => id = setInterval(() => { writeText(++n); if (n == 2) clearInterval(id) }, 1), 40)
    """
    assert js(pool, code).check().stdout == "abc12"


def test_structured_clone_copies_types_and_cycles(pool):
    code = """
        const o = {d: new Date(5), m: new Map([[1, new Set([2])]]), b: new Uint8Array([7]), r: /a/g}; o.o = o
        const c = structuredClone(o); o.b[0] = 0
        ;[c.d.getTime(), c.m.get(1).has(2), c.b[0], c.r.flags, c.o === c, c !== o]
    """
    assert js(pool, code).check().value == [5, True, 7, "g", True, True]
    assert "cloned" in js(pool, "structuredClone(() => 1)").failure.message


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("[...new TextEncoder().encode('é\\ud83d')]", [195, 169, 239, 191, 189]),
        ("new TextEncoder().encodeInto('aé€', new Uint8Array(4))", {"read": 2, "written": 3}),
        ("new TextDecoder().decode(new Uint8Array([239, 187, 191, 195, 169, 255]))", "é\ufffd"),
        ("new TextDecoder().decode(new Uint8Array([97, 98, 99]).subarray(1))", "bc"),
        ("new TextDecoder().decode()", ""),
        ("d = new TextDecoder; [[226, 130], [172]].map(b => d.decode(new Uint8Array(b), {stream: true}))", ["", "€"]),
        (
            "try { new TextDecoder('utf-8', {fatal: true}).decode(new Uint8Array([255])) } catch (e) { e.name }",
            "TypeError",
        ),
        ("try { new TextDecoder('utf-7') } catch (e) { e.name }", "RangeError"),
    ],
)
def test_text_is_encoded_and_decoded_as_utf8(pool, code, value):
    assert js(pool, code).check().value == value


def test_nothing_carries_over_even_from_a_script_that_was_stopped_midway(pool):
    from sandpool import Limits

    spoil = "globalThis.left = 1; Array.prototype.map = null; const once = 1; (function f() { console.log(1); f() })()"
    assert js(pool, spoil, limits=Limits(max_output_bytes=100)).failure.reason == "output_limit"
    assert js(pool, "const once = 2; [typeof left, [1].map(x => x + once)]").value == ["undefined", [3]]


@pytest.mark.parametrize(
    ("code", "said"),
    [("fs.readFileSync('a')", 'require("fs")'), ("```js\n1", "Markdown fence"), ("price(1)", "tools.price")],
)
def test_a_models_usual_slips_get_advice(pool, code, said):
    assert said in js(pool, code, tools={"price": abs}).failure.message


@pytest.mark.parametrize("first", ["", "if (args.stop) return\n"])
def test_a_long_table_in_a_script_does_not_make_finding_its_last_expression_slow(pool, first):
    rows = "".join(f"  {{id: {n}, name: 'a name that takes some room', tags: ['one', 'two']}},\n" for n in range(3000))
    code = f"{first}const rows = [\n{rows}]\nif (rows) {{ console.log(rows.length) }}"
    result = js(pool, code).check()
    assert result.stdout == "3000\n"
