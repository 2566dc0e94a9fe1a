"""What a failed JavaScript script is told."""

import pytest


def failure_of(pool, code, **options):
    return pool.run("javascript", code, **options).failure


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("o.text.trim().length, o.text.toFixed(o.text.trim())", "o.text.toFixed is not a function"),
        ("o(1, 2, 3, 4, 5)", "o is not a function"),
        ("o['a' + 1]()", "o['a' + 1] is not a function"),
        ("o?.text?.()", "o?.text is not a function"),
        ("o.text(...[1])", "o.text is not a function"),
        ("o(...[1])", "o is not a function"),
        ("o.text`a`", "o.text is not a function"),
        ("(o || f)()", "(o || f) is not a function"),
        ("f()()", "f() is not a function"),
        ("(() => { return o.año() })()", "o.año is not a function"),
        ("[1]\n  .map(f)\n  .sum()", "(intermediate value).sum is not a function"),
        ("for (let i = 0; i < 2; o.next()) { if (i) continue; f() }", "o.next is not a function"),
        ("if (false) o.dead(); o.live()", "o.live is not a function"),
        ("new (class { #a = 1; b() { this.#a() } })().b()", "this.#a is not a function"),
        ("new o.Thing(1)", "o.Thing is not a constructor"),
        ("new o.Thing", "o.Thing is not a constructor"),
        ("new f(...[])", "f is not a constructor"),
        ("new Map().push(1)", "new Map().push is not a function"),
        ("[1].map(o.missing)", "undefined is not a function"),
        ("(() => { throw new TypeError('my own') })()", "my own"),
    ],
)
def test_a_call_of_what_cannot_be_called_names_the_callee(pool, code, said):
    failure = failure_of(pool, f"const o = {{text: 'a'}}, f = () => 1;\n{code}")
    assert failure.message.startswith(f"TypeError: {said} (script.js:")


@pytest.mark.parametrize(
    ("code", "lines"),
    [
        (
            "const cause = new RangeError('low', {cause: {code: 7}})\nthrow new Error('high', {cause})",
            ["Error: high (script.js:2)", "Caused by: RangeError: low (script.js:1)", '  Caused by: {"code":7}'],
        ),
        (
            "throw new AggregateError([new TypeError('a', {cause: 'b'}), 5], 'all')",
            [
                "AggregateError: all (script.js:1)",
                "Error 1 of 2: TypeError: a (script.js:1)",
                "  Caused by: b",
                "Error 2 of 2: 5",
            ],
        ),
        ("const e = new Error('e'); e.cause = e; throw e", ["Error: e (script.js:1)", "Caused by: [Circular]"]),
        (
            "{ using a = {[Symbol.dispose]() { throw 'late' }}; throw 'early' }",
            ["While disposing: late", "Which suppressed: early"],
        ),
    ],
)
def test_an_error_shows_its_causes_and_inner_errors(pool, code, lines):
    assert failure_of(pool, code).message.split("\n")[-len(lines) :] == lines


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("throw Object.assign(new Error(big), {name: big, stack: ` script.js:1${big}\\n`.repeat(50)})", "..."),
        ("let e; for (let i = 0; i < 1e4; i++) e = new Error(big, {cause: e}); e.name = big; throw e", "and more"),
        ("throw new AggregateError(Array(1e5).fill(Object.assign(new Error(big), {name: big})))", "1 of 100000"),
        ("const endless = () => Object.defineProperty(Error(), 'cause', {get: endless}); throw endless()", "and more"),
        ("tools[big]()", "no tool called"),
        ("readText(big)", "no source called"),
        ("({[big]() { null.a }})[big]()", "(script.js:1)"),
        ("throw [big]", "uncaught exception"),
        ("throw Object.defineProperty(new Error('kept'), 'cause', {get() { throw 1 }})", "kept"),
        ("throw Object.defineProperty(new Error('kept'), 'stack', {get() { throw 1 }})", "kept"),
        ("throw Object.defineProperty(new Error('kept'), 'name', {get() { throw 1 }})", "kept"),
        ("throw {get a() { throw 1 }}", "uncaught exception"),
        ("const {proxy, revoke} = Proxy.revocable({}, {}); revoke(); throw proxy", "uncaught exception"),
        ("String.prototype.slice = String.prototype.split = RegExp.prototype.exec = null; throw Error('kept')", "kept"),
        ("Math.max(...Array(1.1e6).fill(0))", "reduce"),
    ],
)
def test_a_message_is_bounded_and_survives_whatever_was_thrown(pool, code, said):
    failure = failure_of(pool, f"const big = '\\x01'.repeat(1e5); {code}")
    assert (failure.reason, said in failure.message, len(failure.message) < 9000) == ("script_error", True, True)
