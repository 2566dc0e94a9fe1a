"""What holds alike in JavaScript, jq and Python."""

import pytest

from sandpool import Limits, Pool, RejectedError
from tests.drivers import LANGUAGES

MIB = 1 << 20


def each(javascript, jq, python):
    scripts = {"javascript": javascript, "jq": jq, "python": python}
    cases = [pytest.param(language, code, id=language) for language, code in scripts.items() if code]
    return pytest.mark.parametrize(("language", "code"), cases)


def run(pool, language, code, **options):
    return pool.run(language, code, flags=["-j"] * (language == "jq"), **options)


@each("writeText(readText('t'))", ".t", "write_text(read_text('t'))")
@pytest.mark.parametrize("text", ["", "a\0b \u2028 é 😀\r\n", "\ufeffmarked", "é" * 300_000], ids=len)
def test_text_passes_through_whole(pool, language, code, text):
    assert run(pool, language, code, sources={"t": text}).check().stdout == text


@each("writeText(args.who)", "$who", "write_text(args['who'])")
def test_arguments_stay_data(pool, language, code):
    hostile = "\"'); throw 1; // \\(halt_error) \n#"
    assert run(pool, language, code, args={"who": hostile}).stdout == hostile


@each("args.n", "$n", "args['n']")
@pytest.mark.parametrize("number", [2**53 + 1, -(2**64) - 1, 10**40, 0.1])
def test_numbers_keep_every_digit(pool, language, code, number):
    assert pool.run(language, code, args={"n": number}).check().values == [number]


@each("writeText('x'.repeat(args.n))", '"x" * $n', "write_text('x' * args['n'])")
def test_output_of_exactly_the_cap_succeeds_and_one_byte_more_does_not(pool, language, code):
    limits = Limits(max_output_bytes=10)
    assert run(pool, language, code, args={"n": 10}, limits=limits).check().stdout == "x" * 10
    over = run(pool, language, code, args={"n": 11}, limits=limits)
    assert (over.failure.reason, over.stdout, over.truncated) == ("output_limit", "x" * 10, True)
    assert over.failure.message.endswith("exceeded maxOutputBytes. stdoutBytes=10 stderrBytes=0.")


@each("writeText('ab' + '😀'.repeat(9))", '"ab" + "😀" * 9', "write_text('ab' + '😀' * 9)")
def test_the_cap_does_not_split_a_character(pool, language, code):
    assert run(pool, language, code, limits=Limits(max_output_bytes=9)).stdout_bytes == "ab😀".encode()


@each(
    "for (;;) try { console.log('flood') } catch {}",
    'repeat(try "flood" catch empty)',
    "while True:\n    try:\n        print('flood')\n    except BaseException:\n        pass",
)
def test_a_flood_is_stopped_by_the_cap_even_if_it_catches_everything(pool, language, code):
    result = pool.run(language, code, limits=Limits(max_output_bytes=4096))
    assert (result.failure.reason, len(result.stdout_bytes)) == ("output_limit", 4096)


@each(
    "console.error('warn'); writeText('out')",
    '("warn\\n" | stderr | empty), "out"',
    "import sys; print('warn', file=sys.stderr); write_text('out')",
)
def test_stderr_is_apart_and_shares_the_cap(pool, language, code):
    result = run(pool, language, code)
    assert (result.stdout, result.stderr) == ("out", "warn\n")
    assert run(pool, language, code, limits=Limits(max_output_bytes=7)).stdout == "ou"


@each(
    "for (let i = 0; i < 500; i++) writeText('.'); for (;;);",
    '(range(500) | "."), (def f: f; f)',
    "for _ in range(500): print(end='.')\nwhile True: pass",
)
def test_all_output_written_before_a_timeout_is_returned(pool, language, code):
    result = run(pool, language, code, limits=Limits(timeout_ms=400))
    assert (result.status, result.failure.reason, result.stdout) == ("timed_out", "timeout", "." * 500)


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("javascript", "/^(a+)+$/.test('a'.repeat(50) + '!')"),
        ("javascript", "Array.prototype.lastIndexOf.call({length: 2 ** 52}, 1)"),
        ("javascript", "await new Promise(done => setTimeout(done, 1e9))"),
        ("javascript", "await new Promise(done => setTimeout(done, Infinity))"),
        ("python", "import time; time.sleep(60)"),
        ("python", "9 ** 9 ** 8"),
    ],
)
def test_a_script_stuck_inside_one_call_is_killed(pool, language, code):
    assert pool.run(language, code, limits=Limits(timeout_ms=100)).status == "timed_out"


@each("new Uint8Array(args.n).fill(1).length", '"x" * $n | utf8bytelength', "len(b'x' * args['n'])")
def test_a_large_job_does_not_lend_its_memory_to_the_next(pool, language, code):
    assert pool.run(language, code, args={"n": 70 * MIB}).check().values == [70 * MIB]
    result = pool.run(language, code, args={"n": 70 * MIB}, limits=Limits(max_memory_bytes=64 * MIB))
    assert result.failure.reason == "memory_limit"
    assert str(64 * MIB) in result.failure.message


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("javascript", "const rows = []; for (let i = 0; i < 99; i++) try { rows.push(new Uint8Array(1e6)) } catch {}"),
        ("javascript", "await Promise.allSettled([(async () => new ArrayBuffer(1e9))()]); 1"),
        ("jq", '"a" * 3000000 | [test("^(a|b)*$")?]'),
    ],
)
def test_a_script_cannot_catch_running_out_of_memory_and_go_on(pool, language, code):
    assert pool.run(language, code, limits=Limits(max_memory_bytes=48 * MIB)).failure.reason == "memory_limit"


@each("const a = []; for (;;) a.push({n: [a.length]})", "[repeat([1])]", "a = []\nwhile True: a.append([len(a)] * 50)")
def test_memory_that_runs_out_a_little_at_a_time_is_a_memory_limit(pool, language, code):
    assert pool.run(language, code, limits=Limits(max_memory_bytes=48 * MIB)).failure.reason == "memory_limit"


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_least_memory_runs_a_script_and_less_is_rejected(pool, language):
    least = pool.status()["leastMemoryBytes"][language]
    assert pool.run(language, "6 * 7", limits=Limits(max_memory_bytes=least)).check().values == [42]
    with pytest.raises(RejectedError, match=f"needs {least} to start"):
        pool.run(language, "6 * 7", limits=Limits(max_memory_bytes=least - 1))


@each("function f() { return f() + 1 } f()", None, "def f(): return f() + 1\nf()")
def test_endless_recursion_is_a_stack_overflow(pool, language, code):
    assert pool.run(language, code).failure.reason == "stack_overflow"


@each("\nlet = = 1", "1 +\n)", "\nx = = 1")
def test_a_syntax_error_names_its_line(pool, language, code):
    failure = pool.run(language, code).failure
    assert (failure.reason, failure.line) == ("syntax_error", 2)


@each("// note\r\n6 *\r\n7\r\n", "# note\r\n6 *\r\n7\r\n", "# note\r\n(6 *\r\n7)\r\n")
def test_a_script_saved_on_windows_runs(pool, language, code):
    assert pool.run(language, "\ufeff" + code).check().values == [42]


@each("Math.random()", None, "import random; random.random()")
def test_random_numbers_differ_between_jobs(pool, language, code):
    numbers = {pool.run(language, code).value for _ in range(20)}
    assert len(numbers) == 20
    assert all(0 <= number < 1 for number in numbers)


@each("Date.now() / 1000", "now", "import time; time.time()")
def test_the_clock_is_real(pool, language, code):
    import time

    before = time.time()
    assert before - 0.01 <= pool.run(language, code).values[0] <= time.time() + 0.01


@each("readLines('t')", None, "read_lines('t')")
def test_lines_end_at_lf_or_crlf_and_nowhere_else(pool, language, code):
    assert pool.run(language, code, sources={"t": "a\r\nb\u2028c\f\n\nd"}).value == ["a", "b\u2028c\f", "", "d"]
    assert pool.run(language, code, sources={"t": "a\r\n"}).value == ["a"]
    assert pool.run(language, code, sources={"t": ""}).value == []


@each("[readJson().a, sources]", None, "[read_json()['a'], sources]")
def test_input_is_the_default_alias(pool, language, code):
    assert pool.run(language, code, sources={"other": ""}, input='{"a": 1}').value == [1, ["other", "input"]]


@each("readText('lgo')", None, "read_text('lgo')")
def test_a_wrong_alias_names_the_right_ones(pool, language, code):
    failure = pool.run(language, code, sources={"log": "", "more": ""}).failure
    assert "lgo" in failure.message
    assert "log, more" in failure.message
    assert failure.line == 1


@each(
    "let a = 0; for (let i = 0; i < args.n; i++) a = [a, '[[\"']; a",
    None,
    "a = 0\nfor _ in range(args['n']): a = [a, '[[\"']\na",
)
def test_a_value_may_be_nested_200_deep_and_no_more(pool, language, code):
    assert pool.run(language, code, args={"n": 200}).check().has_value
    for depth in (201, 20_000):
        assert "nested" in pool.run(language, code, args={"n": depth}).failure.message


@each("writeText(args.said); 'x'.repeat(100)", None, "write_text(args['said']); 'x' * 100")
def test_a_value_that_is_too_large_fails_unless_there_is_output(pool, language, code):
    limits = Limits(max_output_bytes=50)
    assert pool.run(language, code, args={"said": ""}, limits=limits).failure.reason == "output_limit"
    result = pool.run(language, code, args={"said": "kept"}, limits=limits).check()
    assert (result.stdout, result.has_value, "maxOutputBytes" in result.value_omitted) == ("kept", False, True)


def test_an_engines_image_is_the_same_at_every_start(pool):
    with Pool("all") as another:
        hashes = another.status()["imageSha256"]
    assert hashes == pool.status()["imageSha256"]
    assert len(set(hashes.values())) == len(LANGUAGES)
