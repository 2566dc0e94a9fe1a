"""Our jq against native jq, on generated filters and documents. A patch to jq may not change any result.

The cases aim at what we replace or patch: the paths in engine_build/patches/jq, the allocator, and the glue's reader,
writer, search and sort.
"""

import functools
import json
import random
from decimal import Decimal

import jq as native
import pytest

from sandpool import Limits

PIECE_BYTES = 4091  # The reader hands a long line to the parser in pieces of this size.
WINDOW_BYTES = 1 << 16  # It fetches this much of the input at a time.
OUTPUT_BUFFER_BYTES = 4000

# Each of these ends a run of plain ASCII, or lies just inside the range of bytes that do not.
AWKWARD_CHARACTERS = '"\\/\0\t\n\r\x1f ~\x7f\x80é߿ࠀ€\uffff😀'
KEYS = ["a", "b", "c", "key", "value", "name", "", "é", "A", "a" * 17, 'q"']
EDGE_NUMBERS = """
    0 -0 0.0 -0.0 0e5 1 -1 1.0 1.10 1e2 1E-2 0.1 0.3 999999999999999 1000000000000000 9007199254740992 9007199254740993
    -999999999999999 0.000000000000001 0.0000000000000001 0.1000000000000000 0.10000000000000001 99999999999999.9
    2147483647 2147483648 4294967296 1e15 1e16 1e17 1e22 1e23 1e308 1e1000 -1e1000 5e-324 123456789012345678901234567890
"""


def assert_agrees(pool, code, text):
    """Compares the text of each result and of each error. Native jq's binding gives text only by way of `tojson`."""
    code = f"try ({code}) catch {{error: .}}"
    expected = native.compile(f"{code} | tojson").input_text(text).all()
    assert pool.run("jq", code, input=text).check().stdout.split("\n")[:-1] == expected, code
    return expected


def as_lines(values):
    return "\n".join(json.dumps(value, ensure_ascii=False) for value in values)


def random_string(rng):
    characters = rng.choices("abcABZ@[`{ ,1", k=rng.choice([0, 1, 2, 3, 5, 8, 15, 16, 17, 33]))
    for _ in range(rng.choice([0, 0, 1, 3])):
        characters.insert(rng.randint(0, len(characters)), rng.choice(AWKWARD_CHARACTERS))
    return "".join(characters)


def random_number(rng):
    """Gives the text of a number, most often with about as many digits as a double holds."""
    length = rng.choice([1, 2, 3, 4, 7, 14, 15, 15, 16, 16, 17, 20])
    digits = str(rng.randrange(10 ** (length - 1), 10**length))
    point = rng.randint(1, length)
    fraction = f".{digits[point:]}" if point < length else ""
    exponent = f"e{rng.randint(-24, 24)}" if rng.random() < 0.3 else ""
    return rng.choice(["", "-"]) + rng.choice([digits, digits[:point] + fraction]) + exponent


def random_document(rng, depth=3):
    """Gives JSON text, so that numbers keep their spelling and an object can repeat a key."""
    kind = rng.choice(["array", "object"] * depth + ["string", "string", "number", "word"])
    count = rng.choice([0, 1, 2, 3, 4, 9 if depth == 1 else 2])
    if kind == "array":
        return f"[{','.join(random_document(rng, depth - 1) for _ in range(count))}]"
    if kind == "object":
        fields = (f"{json.dumps(key)}: {random_document(rng, depth - 1)}" for key in rng.choices(KEYS, k=count))
        return f"{{{','.join(fields)}}}"
    if kind == "string":
        return json.dumps(random_string(rng), ensure_ascii=rng.random() < 0.3)
    if kind == "number":
        return rng.choice([random_number(rng), rng.choice(EDGE_NUMBERS.split()), str(rng.randrange(4))])
    return rng.choice(["null", "true", "false"])


SIMPLE_FILTERS = r"""
    . ¦ . ¦ .a ¦ .b? ¦ .[] ¦ .[]? ¦ .[]? ¦ .. ¦ .[0] ¦ .[-1]? ¦ .[1:] ¦ .[:2]? ¦ 1 ¦ -2.5 ¦ "a" ¦ "é," ¦ null ¦ true
    [] ¦ {} ¦ [1, "b", null] ¦ {a: 1, b: [2]} ¦ $v ¦ empty ¦ error ¦ length ¦ utf8bytelength ¦ type ¦ not ¦ keys
    keys_unsorted ¦ add ¦ any ¦ all ¦ flatten ¦ reverse ¦ sort ¦ unique ¦ min ¦ max ¦ tostring ¦ tojson ¦ fromjson
    tonumber ¦ to_entries ¦ from_entries ¦ ascii_downcase ¦ ascii_upcase ¦ explode ¦ trim ¦ floor ¦ abs ¦ paths
    tostream ¦ transpose ¦ @csv ¦ @tsv ¦ @json ¦ @text ¦ @html ¦ @uri ¦ @sh ¦ @base64 ¦ join(",") ¦ split(",")
    test("a") ¦ gsub("[ab]"; "-") ¦ numbers ¦ strings ¦ arrays ¦ objects ¦ scalars ¦ first ¦ last ¦ range(3)
"""
# Each X becomes a filter, and each P a path.
COMPOUND_FILTERS = r"""
    X | X ¦ X | X ¦ X | X ¦ .[]? | X ¦ X, X ¦ [X] ¦ {a: X, b: X} ¦ {(X | tostring): X} ¦ X + X ¦ X - X ¦ X / X
    X == X ¦ X != X ¦ X < X ¦ X >= X ¦ X and X ¦ X or X ¦ X // X ¦ -X ¦ X? ¦ .[X] ¦ "<\(X)>" ¦ try X catch X
    if X then X else X end ¦ X as $v | X ¦ X as [$v] ?// {a: $v} ?// $v | X ¦ reduce X as $v (X; X)
    foreach X as $v (X; X; X) ¦ label $out | X, break $out, X ¦ def f(g): g | X; f(X) ¦ def f($v): X; f(X)
    map(X) ¦ map_values(X) ¦ select(X) ¦ sort_by(X) ¦ group_by(X) ¦ unique_by(X) ¦ min_by(X) ¦ max_by(X) ¦ add(X)
    with_entries(.value |= X) ¦ first(X) ¦ last(X) ¦ limit(2; X) ¦ isempty(X) ¦ any(X) ¦ all(X) ¦ has(X) ¦ contains(X)
    join(X) ¦ split(X) ¦ indices(X) ¦ ltrimstr(X) ¦ startswith(X) ¦ P = X ¦ P |= X ¦ P += X ¦ P //= X ¦ del(P)
    path(P) ¦ pick(P) ¦ getpath(path(P)) ¦ [., (P = X), .] ¦ (X | objects) * (X | objects)
"""
PATHS = [".a", ".a.b", ".[0]", ".[2]", ".[-1]", ".[]", ".[]?", ".[1:]", ".[]?.a?", "(.a, .c)", "(.. | numbers)"]


@functools.cache
def listed(table):
    return [entry.strip() for line in table.strip().splitlines() for entry in line.split("¦")]


def random_filter(rng, depth=3):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(listed(SIMPLE_FILTERS))
    fillers = {"X": lambda: f"({random_filter(rng, depth - 1)})", "P": lambda: rng.choice(PATHS)}
    return "".join(
        fillers[letter]() if letter in fillers else letter for letter in rng.choice(listed(COMPOUND_FILTERS))
    )


@pytest.mark.parametrize("seed", range(3))
def test_generated_filters_agree(pool, seed):
    rng = random.Random(seed)
    results = []
    documents = [random_document(rng) for _ in range(300)]
    for _ in range(150):
        text = "\n".join(rng.sample(documents, 10))
        # The input is printed again at the end, to show that nothing changed a value that was still shared.
        code = f"try limit(40; {random_filter(rng, rng.randint(1, 3))}) catch {{error: .}}"
        results += assert_agrees(pool, f". as $v | ({code}), $v", text)
    errors = sum(result.startswith('{"error"') for result in results)
    assert errors > 300 and len(results) - errors - 150 * 10 > 300  # Both errors and values were compared.


@pytest.mark.parametrize(
    "code",
    listed(r"""
        . ¦ tostring ¦ tojson | fromjson ¦ add ¦ add(.[]?) ¦ [.[] | strings] | add ¦ [.[] | arrays] | add
        [.[] | objects] | add ¦ [.. | numbers] | add ¦ join("é") ¦ join(null) ¦ join(1) ¦ [.. | scalars] | join(", ")
        @csv ¦ @tsv ¦ [.. | scalars] | @csv, @tsv, @sh ¦ [nan, infinite, ., 1 / 3] | @csv ¦ to_entries
        to_entries | from_entries ¦ from_entries ¦ with_entries(.key |= ascii_downcase) ¦ ascii_downcase ¦ ascii_upcase
        [..] | sort, unique, min, max ¦ [..] | sort_by(type), group_by(type), unique_by(tojson | length)
        [.. | objects] | sort_by(.a, .b) ¦ [.. | scalars, nan] | sort ¦ keys, keys_unsorted ¦ [paths] ¦ [tostream]
        fromstream(tostream) ¦ walk(if type == "number" then . + 1 end) ¦ del(.. | nulls) ¦ del(.[0, 2]), .
        del(.a, .b) | .a = 1 ¦ [.[]] - [.[]][:2] ¦ .[1:] as $tail | .[:1] + [0], $tail + [1], .
        [path(to_entries)] ¦ path(add) ¦ path(tostring) ¦ path(join(",")) ¦ path(ascii_downcase)
        def map(f): 1; def tostring: 2; def explode: 3; to_entries?, (join(",")?), ascii_downcase
    """),
)
def test_common_builtins_agree_on_every_kind_of_value(pool, code):
    rng = random.Random(code)
    assert_agrees(pool, code, "\n".join(random_document(rng, rng.randrange(4)) for _ in range(200)))


def test_the_same_builtins_exist(pool):
    assert_agrees(pool, "builtins | sort", "null")


@pytest.mark.parametrize("code", ["nothing(1)", "map", "1 +\n$x", "{a", "def f: g; f", "break $out"])
def test_compile_errors_agree(pool, code):
    with pytest.raises(ValueError, match="compile error") as expected:
        native.compile(code)
    assert pool.run("jq", code).failure.message.split() == str(expected.value).split()


def test_strings_agree_with_each_awkward_character_at_each_place_in_a_block(pool):
    plain = "aBcdefghijklmnopqrstuvwxyZ0123456789"
    strings = [plain[:at] + odd + plain[at:end] for odd in AWKWARD_CHARACTERS for at in range(35) for end in (at, 36)]
    code = "., {(.): 1}, length, utf8bytelength, .[15:17], .[16:], .[:-1], .[3:33], ascii_downcase, ([., 1] | @csv)"
    assert_agrees(pool, code, text := as_lines(strings))
    assert pool.run("jq", ".", flags=["-a"], input=text).stdout.split("\n")[:-1] == [json.dumps(s) for s in strings]


def test_every_slice_agrees(pool):
    strings = ["", "abc", "é" * 5, *("abcdefghijklmnopqrs"[:at] + "😀xé" for at in (0, 1, 15, 16, 17))]
    assert_agrees(pool, "[range(-22; 23) as $from | range(-22; 23) as $to | .[$from:$to]]", as_lines(strings))


def test_invalid_utf8_is_replaced_at_each_place_in_a_block(pool):
    code = '("YWFh" * range(12)) + ("/w", "Yf8", "YWH/", "4oI", "gGFhYWFhYWFhYWFhYWFhYWFhYWFh") | @base64d | ., length'
    assert_agrees(pool, code, "null")


def test_strings_of_every_short_length_are_copied_and_joined_whole(pool):
    text = json.dumps("".join(random.Random(0).choices("abcdefghijklmnopqrstuvwxyz", k=300)))
    assert_agrees(pool, '. as $all | range(300) as $n | .[:$n] | ., . + $all[-$n:], "<" + . + "|" + . + ">"', text)


def test_searching_agrees_for_needles_of_every_length(pool):
    rng = random.Random(0)
    pairs = []
    for length in [*range(36)] * 8:
        haystack = "".join(rng.choices("aaabé", k=rng.randrange(length, 90)))
        at = rng.choice([0, len(haystack) - length, rng.randint(0, len(haystack) - length)])
        needle = haystack[at : at + length]
        pairs += [(haystack, needle), (haystack, needle[: length // 2] + "c" + needle[length // 2 + 1 :])]
    assert_agrees(pool, ".[1] as $needle | .[0] | contains($needle), split($needle), indices($needle)", as_lines(pairs))


def test_numbers_are_converted_compared_and_printed_alike(pool):
    rng = random.Random(0)
    edges = EDGE_NUMBERS.split()
    pairs = [(first, second) for first in edges for second in edges]
    for _ in range(1500):
        number = random_number(rng)
        pairs.append((number, rng.choice([random_number(rng), number[:-1] + rng.choice("123456789")])))
    code = (
        ". as [$a, $b] | [$a, $a * 1, -$a, ($a | floor), $a + $b, $a < $b, $a == $b, $a * 1 == $b, ($a * 1 | tostring)]"
    )
    assert_agrees(pool, code, "\n".join(f"[{first},{second}]" for first, second in pairs))


def test_whole_numbers_agree_around_each_power(pool):
    assert_agrees(pool, "(pow(10; range(23)), pow(2; range(66))) + (-1, -0.5, 0, 1) | ., . * -1", "null")


@pytest.mark.parametrize("name", ["exp", "exp2", "exp10", "log", "log2", "sqrt"])
def test_powers_and_logarithms_are_nearly_always_the_nearest_double(pool, name):
    """Native jq is no reference here, since the last digit depends on the host's C library."""
    exact = {
        "exp": Decimal.exp,
        "exp2": lambda x: 2**x,
        "exp10": lambda x: 10**x,
        "log": Decimal.ln,
        "log2": lambda x: x.ln() / Decimal(2).ln(),
        "sqrt": Decimal.sqrt,
    }[name]
    rng = random.Random(0)
    numbers = [*range(1, 20), *(rng.uniform(-300 if "exp" in name else 0, 300) for _ in range(300))]
    expected = [float(exact(Decimal(number))) for number in numbers]
    found = [float(value) for value in pool.run("jq", name, input=as_lines(numbers)).check().values]
    assert found == pytest.approx(expected, rel=3e-16, abs=0)
    assert found[0] == expected[0]
    assert sum(ours != nearest for ours, nearest in zip(found, expected, strict=True)) <= 3


def test_exp_agrees_at_the_ends_of_its_range(pool):
    assert_agrees(pool, "0, -0, 1e-300, 709, 710, 1e300, infinite, -745, -746, -1e300, -infinite, nan | exp", "null")


@pytest.mark.parametrize("count", [3, 16, 17, 40])
def test_patterns_agree_however_many_are_in_use(pool, count):
    rng = random.Random(count)
    patterns = ["a", "(", "(?<x>[ab])(c)?", "", "\\s+", "^.", "é|😀", "a b", "\\b", "B*", "[^a]$", "a\0", "(?<x>.)\\1"]
    uses = [(pattern, flags) for pattern in patterns for flags in (None, "g", "i", "gx", "n", "l")][:count]
    cases = [(random_string(rng), *rng.choice(uses)) for _ in range(300)]
    code = r"""
        . as [$text, $re, $flags] | $text | test($re; $flags), [match($re; $flags)], [scan($re; $flags)],
        [splits($re; $flags)], [capture($re; $flags)], sub($re; "<\(.x)>"; $flags), gsub($re; "1", "2"; $flags),
        gsub($re; "é"), gsub($re; empty), gsub($re; .x // "" | gsub("[a-z]"; "_")), gsub($re; null), gsub($re; 1)
    """
    assert_agrees(pool, code, as_lines(cases))


def test_sorting_agrees_and_is_stable_at_every_small_size(pool):
    rng = random.Random(0)
    keys = ["1", "1.0", "1.00", "0", "-0", '"a"', '"ab"', '"é"', "null", "[1]", "[1.0]", '{"a":1}', "true", "-2.5"]
    text = "\n".join(f"[{','.join(rng.choices(keys, k=count))}]" for count in [*range(70), 1000])
    assert_agrees(pool, "sort, unique, (to_entries | sort_by(.value), group_by(.value), max_by(.value))", text)


def test_objects_agree_as_they_grow_shrink_and_are_shared(pool):
    rng = random.Random(0)
    steps = [[[rng.random() < 0.7, f"k{rng.randrange(size)}"] for _ in range(3 * size)] for size in (4, 9, 17, 33, 70)]
    code = """
        [foreach .[] as [$adds, $key] ({}; if $adds then .[$key] += 1 else del(.[$key]) end)]
        | .[], add, (.[-1] | keys, to_entries, length, . == (to_entries | reverse | from_entries))
    """
    assert_agrees(pool, code, as_lines(steps))


@pytest.mark.parametrize("seed", range(3))
def test_values_survive_while_others_of_many_sizes_are_made_grown_and_freed(pool, seed):
    rng = random.Random(seed)
    steps = [[rng.randrange(60), rng.randrange(5), rng.randrange(2 << rng.randrange(15))] for _ in range(2000)]
    code = r"""
        reduce .[] as [$slot, $action, $size] ([];
            .[$slot] |= if $action == 0 then null
                elif $action == 1 then {text: ("\($size)," * ($size / 4))}
                elif $action == 2 then .text += "\($slot);" * ($size / 16)
                elif $action == 3 then .list += [range($size / 64) | tostring]
                else tojson | fromjson end)
    """
    assert_agrees(pool, code, json.dumps(steps))


@pytest.mark.parametrize("sizes", [[10, 100, 900, 5000, 300_000], [300_000, 5000, 900, 100, 10]])
def test_memory_freed_at_one_size_is_reused_at_another(pool, sizes):
    """Each round fills about half of what the job has to spare, so the job fails unless freed blocks are merged."""
    code = '$sizes[] as $size | [range(8e6 / ($size + 60)) | "x" * $size] | map(length) | unique[]'
    least = pool.status()["leastMemoryBytes"]["jq"]
    result = pool.run("jq", code, args={"sizes": sizes}, limits=Limits(max_memory_bytes=least + (20 << 20)))
    assert result.check().values == sizes


@pytest.mark.parametrize("boundary", [PIECE_BYTES, 2 * PIECE_BYTES, 16 * PIECE_BYTES, WINDOW_BYTES])
def test_each_byte_of_a_document_can_fall_on_a_boundary_of_the_reader(pool, boundary):
    document = '{"plain":"é€😀","\\n\\ud83d\\ude00":[-12.5e1,true,""]}'
    (expected,) = native.compile("tojson").input_text(document).all()
    for before in range(len(document.encode()) + 1):
        assert pool.run("jq", ".", input=" " * (boundary - before) + document).stdout == expected + "\n"


@pytest.mark.parametrize("boundary", [PIECE_BYTES, 16 * PIECE_BYTES, WINDOW_BYTES])
def test_each_byte_of_a_raw_line_can_fall_on_a_boundary_of_the_reader(pool, boundary):
    for before in range(14):
        line = "a" * (boundary - before) + "é€😀"
        text = f"{line}\r\nnext\n"
        assert pool.run("jq", "., input_line_number", flags=["-R"], input=text).values == [line, 1, "next", 2]
        assert pool.run("jq", ".", flags=["-Rs"], input=text).values == [text]


def test_many_lines_agree_across_several_windows(pool):
    rng = random.Random(0)
    text = "".join(random_document(rng) + rng.choice(["\n", "\r\n", " ", "\n\n"]) for _ in range(3000))
    assert len(text) > 2 * WINDOW_BYTES
    assert_agrees(pool, ".", text)
    streamed = native.compile("tostream | tojson").input_text(unique := as_lines(native.all(".", text=text))).all()
    assert pool.run("jq", ".", flags=["--stream"], input=unique).stdout.split("\n")[:-1] == streamed


def test_damaged_documents_give_the_same_error_at_the_same_place(pool):
    rng = random.Random(0)
    refused = 0
    for _ in range(200):
        text = f"[{random_document(rng)},\n{random_document(rng)}]"
        at = rng.randrange(len(text))
        text = text[:at] + rng.choice(["", '"', '"x"', "\\", ",", ":", "]", "}", "\t", "1"]) + text[at + 1 :]
        try:
            native.all(".", text=text)
        except ValueError as error:
            assert pool.run("jq", ".", input=text).failure.message == f"jq: {error}", text
            refused += 1
        else:
            assert_agrees(pool, ".", text)
    assert refused > 100


def test_output_is_whole_and_in_order_around_the_size_of_its_buffer(pool):
    sizes = range(OUTPUT_BUFFER_BYTES - 12, OUTPUT_BUFFER_BYTES + 4)
    values = [value for size in sizes for value in (["a" * size + "é😀\n", 1], "b" * size, [7] * (size // 2))]
    expected = assert_agrees(pool, ".", text := as_lines(values))
    result = pool.run("jq", "debug", input=text)
    assert result.stdout == "".join(f"{line}\n" for line in expected)
    assert result.stderr == "".join(f'["DEBUG:",{line}]\n' for line in expected)
