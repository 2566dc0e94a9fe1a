"""TypeScript, whether a job says that it is or only parses as that."""

import pytest

both_languages = pytest.mark.parametrize("language", ["typescript", "javascript"])


@both_languages
@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("interface Row { n?: number }\nconst rows: Row[] = [{n: 2}]\nrows[0].n! satisfies number", 2),
        ("enum Size { Small, Large = 5 }; [Size.Large, Size[0]]", [5, "Small"]),
        ("class Box<T> { size = 1; constructor(private readonly item: T) {} }; new Box('a')", {"size": 1, "item": "a"}),
        ("const n: number = await 6; if (n) return n * 7", 42),
        ("const n: number = 2\n{n: n as number, inner: {text: `${n}`, n}}", {"n": 2, "inner": {"text": "2", "n": 2}}),
        ("import type {A} from 'absent'; import {B} from 'absent'; const a: A | B = 1; a", 1),
        ("const a = [2]\ntype A = 1\n;(a as any).length", 1),
        ("const a = 1\nexport interface A {}\n[a, a].length", 2),
        ("const a = 1 as number\n[a, a].length", 2),
        ("function f<T>(this: void, [a]: T[], b?: T) { for (let i: T; ; ) return a }; f<number>([1])", 1),
        ("await (async (a: number, b?: number, ...c: number[]) => a ? (b) : c)(0, 1, 2)", [2]),
        ("export default function (): number { return 3 }", 3),
        ("namespace Shapes { export type Id = number }; const id: Shapes.Id = 1; id", 1),
        ("declare global { var seen: number }; declare namespace A { const b: 1 }; 1 as const", 1),
    ],
)
def test_types_are_removed_and_the_script_has_its_value(pool, language, code, value):
    assert pool.run(language, code).check().value == value


@both_languages
@pytest.mark.parametrize(
    ("code", "reason", "said"),
    [
        ("interface Row {\n  n: number\n}\n(null as any).n", "script_error", "TypeError"),
        ("enum A {\r\n  B,\r\n}\r\nthrow new Error('here')", "script_error", "here"),
        ("type A = 1\n\n\nconst a: A = ;", "syntax_error", "SyntaxError"),
        ("const a: number = 1\n\n\nconst a: string = ''", "syntax_error", "redefinition"),
        ("\n\n\nnamespace A { export const b = 1 }", "syntax_error", "namespace"),
        ("\n\n\nnamespace A.B { console.log(1) }", "syntax_error", "namespace"),
        ("const size = 1\n\n\nconsole.log(size: 5)", "syntax_error", "SyntaxError"),
        ("let a: 1\n\n\n@sealed class A {}", "syntax_error", "decorators"),
    ],
)
def test_an_error_has_the_scripts_own_line(pool, language, code, reason, said):
    failure = pool.run(language, code).failure
    assert (failure.reason, failure.line, said in failure.message) == (reason, 4, True), failure


def test_a_script_that_is_valid_in_both_languages_means_what_its_own_says(pool):
    code = "const f = n => n, T = 0; f<T>(5)"
    assert (pool.run("typescript", code).value, pool.run("javascript", code).value) == (5, False)
    assert "TypeScript" in pool.run("javascript", "new Set<string>(['a'])").failure.message
