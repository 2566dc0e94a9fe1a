"""The paths of QuickJS that our patches add or make faster, against Python or against the unpatched path."""

import json
import random

import pytest

from sandpool import Limits

STATICS = "['$1', '$2', '$9', '$&', '$+', '$`', \"$'\", 'input'].map(name => RegExp[name]).join('|')"


def value_of(pool, code, **options):
    return pool.run("javascript", code, **options).check().value


@pytest.mark.parametrize(
    ("code", "statics"),
    [
        ("", "|||||||"),
        ("/(b)(x)?(c)/.test('abcd')", "b|||bc|c|a|d|abcd"),
        ("/(b)/.exec('abc'); /(x)/.exec('no')", "b|||b|b|a|c|abc"),
        ("'a1b2c'.replace(/(\\d)/g, '')", "2|||2|2|a1b|c|a1b2c"),
        ("'a1b2c'.match(/\\d/g)", "|||2||a1b|c|a1b2c"),
        ("'a1b2c'.split(/(\\d)/)", "2|||2|2|a1b|c|a1b2c"),
        ("'€😀b'.search(/(?<=(€))(.)/u)", "€|😀||😀|😀|€|b|€😀b"),
        ("/(.)(.)(.)(.)(.)(.)(.)(.)(.)(.)/.test('0123456789')", "0|1|8|0123456789|9|||0123456789"),
        ("/(b)/.test('abc'); RegExp.$_ = 5; RegExp.$1 = 'x'", "b|||b|b|a|c|5"),
        ("/(b)/.test('abc'); console.log('%s', 1)", "b|||b|b|a|c|abc"),
    ],
)
def test_regexp_remembers_the_scripts_last_match(pool, code, statics):
    assert value_of(pool, f"{code};{STATICS}") == statics


def random_text(chance, letters, most):
    return "".join(chance.choices(letters, k=chance.randrange(most)))


def test_searching_a_string_agrees_with_python(pool):
    chance = random.Random(1)
    cases = []
    for letters in ["ab", "abÿ\0", "ab€"] * 300:
        text = random_text(chance, letters, chance.choice([20, 80, 2000]))
        cases.append([text, chance.choice(letters) + random_text(chance, letters, 5), chance.randrange(40)])
    code = "readJson().map(([t, s, at]) => [t.indexOf(s, at), t.includes(s, at), t.slice(1).split(s).length])"
    expected = [[text.find(part, at), part in text[at:], len(text[1:].split(part))] for text, part, at in cases]
    assert value_of(pool, code, sources={"input": json.dumps(cases)}) == expected


def random_matches():
    """Returns a list of [pattern, flags, text] as JSON."""
    chance = random.Random(2)
    atoms = [
        "a",
        "ÿ",
        "€",
        "[a-c]",
        "[^a]",
        "[b€]",
        "\\d",
        "\\W",
        "(a)",
        "(a|b)",
        "((b)c)",
        "(?<=a)",
        "\\b",
        "😀",
        "[]",
    ]
    atoms += ["^", "k", "S", "[0-9_a-z~é]", "(?i:b)", "()", "(a|)", "\\ude00", "[\\0-\\x7f]"]
    cases = []
    for _ in range(3000):
        pieces = [f"(?:{chance.choice(atoms)}){chance.choice(['', '', '+', '*', '?', '{2}', '+?'])}" for _ in range(2)]
        text = random_text(chance, chance.choice(["abc1 ÿ", "zzzzzzzzzab", "abc1€😀\uffff", "ABkKs_~\n\u212aſ"]), 70)
        cases.append([chance.choice(["", "", "|"]).join(pieces), chance.choice(["g", "gu", "gi", "giu", "gm"]), text])
    return json.dumps(cases)


def test_replacing_with_plain_text_agrees_with_replacing_through_a_function(pool):
    code = """
        readJson().filter(([pattern, flags, text], at) => {
            const found = RegExp(pattern, flags + (at % 5 ? '' : 'y')), by = ['-', '€€', ''][at % 3]
            return text.replace(found, by) !== text.replace(found, () => by) || found.lastIndex
        })
    """
    assert value_of(pool, code, sources={"input": random_matches()}) == []


def test_skipping_to_a_patterns_first_character_finds_the_same_matches(pool):
    # A pattern that starts with an empty lookahead means the same, but is tried at every place.
    code = """
        const all = (pattern, flags, text) => `${[...text.matchAll(RegExp(pattern, flags))].map(m => [m.index, m])}`
        readJson().filter(([pattern, ...rest]) => all(pattern, ...rest) !== all(`(?=)(?:${pattern})`, ...rest))
    """
    assert value_of(pool, code, sources={"input": random_matches()}) == []


def test_parsing_and_writing_json_agree_with_python(pool):
    chance = random.Random(3)
    numbers = ["0", "-1", "7", "999999999", "1000000000", "2147483648", "4294967297", "1.5", "12e2", "3E1"]

    def string():
        return json.dumps(random_text(chance, chance.choice(["a1", 'abcdefgh"\\\né€\x7f']), 24), ensure_ascii=False)

    def document(depth):
        kind = chance.randrange(4 if depth else 2)
        if kind < 2:
            return string() if kind else chance.choice(numbers)
        if kind == 2:
            return f"[{','.join(document(depth - 1) for _ in range(4))}]"
        keys = chance.choices(['"a"', '"0"', '"17"', '"length"', '"__proto__"', '""', string()], k=4)
        return "{" + ",".join(f"{key}{chance.choice([':', ' : '])}{document(depth - 1)}" for key in keys) + "}"

    text = f"[{','.join(document(3) for _ in range(300))}]"
    assert value_of(pool, "readJson()", sources={"input": text}) == json.loads(text)
    assert value_of(pool, "Object.is(JSON.parse('-0'), -0)") is True


def test_cycles_are_still_collected_after_json_is_parsed(pool):
    code = "JSON.parse(`[${'{},'.repeat(2e4)}0]`); for (let i = 0; i < 4e5; i++) { const a = {}; a.a = a }; 1"
    assert value_of(pool, code, limits=Limits(max_memory_bytes=16 << 20)) == 1


@pytest.mark.parametrize("size", [4095, 4096, 4097])
@pytest.mark.parametrize("last", ["a", "é", "😀"])
def test_a_source_is_read_and_written_exactly_whatever_its_size(pool, size, last):
    text = "x" * (size - len(last.encode())) + last
    result = pool.run("javascript", "const t = readText(); console.log(t); writeText(t)", sources={"input": text})
    assert result.check().stdout == f"{text}\n{text}"


def test_characters_and_numbers_compare_as_in_python(pool):
    code = """const pairs = (all) => all.flatMap(a => all.map(b => [a<b, a<=b, a>b, a>=b, a==b, a!=b, a===b, a!==b]));
    [pairs([..."aÿ\\0", "€a"[0], "€a"[1], "", "ab"]), pairs([0, -0, 1, 0.5, -1.5, 2 ** 31, NaN, Infinity])]"""
    groups = [[*"aÿ\0€a", "", "ab"], [0, -0.0, 1, 0.5, -1.5, 2**31, float("nan"), float("inf")]]
    expected = [[[a < b, a <= b, a > b, a >= b, *[a == b, a != b] * 2] for a in all_ for b in all_] for all_ in groups]
    assert value_of(pool, code) == expected


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("[-1, 0, 1, 2, 3].map(at => 'aÿ€'[at] ?? 'none')", ["none", "a", "ÿ", "€", "none"]),
        ("['', 'a😀', 'x'.repeat(9000) + 'y'.repeat(9000)].map(text => text.length)", [0, 3, 18000]),
        ("[1, 2147483647].map(n => [n + true, n + false])", [[2, 1], [2**31, 2**31 - 1]]),
        ("let text = '~'[0]; text += 'x'; [text, '~'[0]]", ["~x", "~"]),
        ("const c = () => '~'[0], s = Symbol(c()); [s === Symbol(c()), {[c()]: 1, [s]: 2}]", [False, {"~": 1}]),
    ],
)
def test_indexing_measuring_and_counting_keep_their_edge_cases(pool, code, value):
    assert value_of(pool, code) == value
