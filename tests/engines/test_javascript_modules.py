"""`require` and `import` in a JavaScript job, and the value of a job that exports something."""

import json

import pytest

FILES = {
    "common.js": "exports.twice = n => n * 2; exports.where = [__filename, __dirname, require.main === module]",
    "es.js": "export let count = 0; export const bump = () => ++count; export default 'es'",
    "waits.mjs": "export const late = await new Promise(done => setTimeout(done, 1, 7))",
    "typed.ts": "export enum Size { Small = 1, Large }\nexport const half = (n: number): number => n / 2",
    "saved.js": "\ufeff#!/usr/bin/env node\r\nmodule.exports = 'saved' // no last newline",
    "data.json": '\ufeff{"id": 7}',
    "lib/index.js": "module.exports = require('../common').twice(require('./inner/one.cjs'))",
    "lib/inner/one.cjs": "module.exports = 1",
    "lib/meta.mjs": "export default [import.meta.url, import.meta.main, (await import('./inner/one.cjs')).default]",
    "all.mjs": "export * from './common.js'; export * as es from './es.js'; export {id} from './data.json'",
    "ping.js": "exports.early = 1; exports.seen = require('./pong').seen; exports.late = 2",
    "pong.js": "exports.seen = Object.keys(require('./ping'))",
    "even.mjs": "import {odd} from './odd.mjs'; export const even = n => !n || odd(n - 1)",
    "odd.mjs": "import {even} from './even.mjs'; export const odd = n => !!n && even(n - 1)",
    "loop.mjs": "import './loop.cjs'",
    "loop.cjs": "require('./loop.mjs')",
    "first.mjs": "globalThis.order = ['first']",
    "second.cjs": "order.push('second')",
    "third.mjs": "order.push('third')",
    "broken.js": "const a = 1\nconst b = ;",
    "broken.mjs": "export const a = 1\nexport const b = ;",
    "throws.js": "\nexports.deep = function deep(n) { if (!n) throw new Error('deep'); deep(n - 1) }",
    "mixed.mjs": "module.exports = 1",
    "lib/folder.mjs": "export default __dirname",
    "needs.mjs": "import './absent.js'",
    "node_modules/dual/package.json": json.dumps(
        {
            "name": "dual",
            "exports": {
                ".": {"types": "./no.d.ts", "node": {"import": "./a.mjs"}, "default": "./a.cjs"},
                "./parts/*": "./src/*.js",
                "./parts/sec*": None,
            },
            "imports": {"#own": "./a.cjs"},
        }
    ),
    "node_modules/dual/a.mjs": "export default 'imported'",
    "node_modules/dual/a.cjs": "module.exports = 'required'",
    "node_modules/dual/src/x.js": "module.exports = [require('#own'), require('@old/style')]",
    "node_modules/dual/src/secret.js": "",
    "node_modules/@old/style/package.json": '{"main": "dist"}',
    "node_modules/@old/style/dist/index.js": "module.exports = 'main'",
}


def js(pool, code, **options):
    return pool.run("javascript", code, files=FILES, **options)


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("require('./common').where", ["/sandbox/common.js", "/sandbox", False]),
        ("[require('./lib'), require('./lib/'), require('/sandbox/data').id, require('./saved')]", [2, 2, 7, "saved"]),
        ("require('./ping').seen", ["early"]),
        ("require('./common') === (await import('./common.js')).default", True),
        (
            "a = require('./data'); delete require.cache[require.resolve('./data')]; a === require('./data')",
            False,
        ),
        ("const es = require('./es'); es.bump(); [es.count, es.default, es.__esModule]", [1, "es", True]),
        ("import name, {count, bump} from './es.js'; bump(); [name, count]", ["es", 1]),
        ("import all, {twice} from './common.js'; import * as ns from './common'; all.twice(ns.twice(twice(1)))", 8),
        ("import data from './data.json' with {type: 'json'}; data", {"id": 7}),
        ("import {late} from './waits.mjs'; late", 7),
        ("import {half, Size} from './typed.js'; [half(Size.Large), require('./typed.ts').Size[1]]", [1, "Small"]),
        ("import meta from './lib/meta.mjs'; meta", ["file:///sandbox/lib/meta.mjs", False, 1]),
        ("import {twice, es, id} from './all.mjs'; [twice(id), es.default]", [14, "es"]),
        ("import folder from './lib/folder.mjs'; [folder, __dirname]", ["/sandbox/lib", "/sandbox"]),
        ("class Map { a = 1 }; class Set {}; [new Map, require('./data')]", [{"a": 1}, {"id": 7}]),
        ("import {even} from './even.mjs'; even(10)", True),
        ("import './first.mjs'; import './second.cjs'; import './third.mjs'; order", ["first", "second", "third"]),
        ("import dual from 'dual'; [dual, require('dual')]", ["imported", "required"]),
        ("require('dual/parts/x')", ["required", "main"]),
        ("import timers, {setTimeout} from 'node:timers'; [timers, setTimeout][0] === require('timers')", True),
        (
            "import {createRequire} from 'module'; const require = createRequire(import.meta.url); require('./data')",
            {"id": 7},
        ),
        ("(await import(import.meta.resolve('./es.js'))).default", "es"),
        ("await import('./needs.mjs').catch(() => import('./needs.mjs')).catch(e => e.code)", "ERR_MODULE_NOT_FOUND"),
        ("try { require('absent') } catch (e) { e.code }", "MODULE_NOT_FOUND"),
    ],
)
def test_a_script_loads_its_files_as_node_would(pool, code, value):
    assert js(pool, code).check().value == value


@pytest.mark.parametrize(
    ("code", "line", "said"),
    [
        ("\nrequire('axios')", 2, "Cannot find module 'axios'; nothing can be installed"),
        ("\n\nimport axios from 'axios'", 3, "Cannot find module 'axios'"),
        ("\nawait import('./absent')", 2, "common.js"),
        ("require('common.js')", 1, "write './common.js'"),
        ("require('node:dgram').createSocket()", 1, "network"),
        ("require('node:internal/errors')", 1, "Cannot find module"),
        ("require('dual/parts/secret')", 1, 'not defined by "exports"'),
        ("\nimport {thrice} from './common.js'", 2, "does not provide an export named 'thrice'"),
        ("import {thrice} from './es.js'", 1, "'thrice' in module '/sandbox/es.js'"),
        ("import text from './common.js' with {type: 'text'}", 1, "readFileSync"),
        ("require('./waits.mjs')", 1, "use await import()"),
        ("import './loop.mjs'", None, "in a cycle"),
        ("require('./broken')", 1, "/sandbox/broken.js:2"),
        ("import './broken.mjs'", 1, "/sandbox/broken.mjs:2"),
        ("\n\nrequire('./throws').deep(20)", 3, "/sandbox/throws.js:2"),
        ("import './es.js'\nnull.a", 2, "TypeError"),
        ("require('./mixed.mjs')", 1, "module is not defined in ES module scope"),
        ("require(1)", 1, "must be a string"),
    ],
)
def test_a_module_that_cannot_be_used_fails_with_the_cause_and_the_scripts_line(pool, code, line, said):
    failure = js(pool, code).failure
    assert (failure.reason, failure.line, said in failure.message) == ("script_error", line, True), failure


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("import './es.js'; const n = await 6; if (n) return n * 7; 0", 42),
        ("import './es.js'; const n = 2; {n, twice: n * 2}", {"n": 2, "twice": 4}),
        ("import './es.js'; Promise.resolve(1)", 1),
        ("export const n = 2; n + 1", 3),
        ("[].push(1); export default async function () { await null; return 42 }", 42),
        ("export default function twice(n) { return n * 2 }; twice(4)", 8),
        ("export default {total: 3}", {"total": 3}),
        ("export default Promise.resolve(3)", 3),
        ("module.exports = () => 42", 42),
        ("module.exports = {total: 3}", {"total": 3}),
        ("'use strict'; exports = module.exports = {}; exports.a = 1; module.exports", {"a": 1}),
        ("const module = 1, exports = 2, require = 3, __dirname = 4; module + exports + require + __dirname", 10),
    ],
)
def test_a_script_that_imports_or_exports_has_a_value(pool, code, value):
    assert js(pool, code).check().value == value


@pytest.mark.parametrize(
    ("code", "stdout"),
    [
        ("console.log('top'); export default () => console.log('called')", "top\n"),
        ("export default () => console.log('called')", "called\n"),
        ("export default class {}", ""),
        ("if (!args.rows) return; export default 1", ""),
        ("function f() {}; module.exports = {f}", ""),
        ("function f() {}; console.log(1); exports.f = f", "1\n"),
        ("function main() { console.log('ran') }; if (require.main === module) main()", "ran\n"),
        ("if (typeof module !== 'undefined' && require.main === module) console.log('ran')", "ran\n"),
        ("if (!module.parent) console.log('ran')", "ran\n"),
        ("if (import.meta.main) console.log('ran')", "ran\n"),
    ],
)
def test_an_export_is_no_value_and_a_main_guard_holds(pool, code, stdout):
    result = js(pool, code).check()
    assert (result.stdout, result.has_value, result.value_omitted) == (stdout, False, None)


def test_a_function_that_the_script_runs_as_its_main_is_not_called_again(pool):
    calls = []
    code = "async function main() { await tools.pay(1) }; if (require.main === module) main(); module.exports = main"
    js(pool, code, tools={"pay": calls.append}).check()
    assert calls == [1]


@pytest.mark.parametrize(
    "probe",
    [
        "typeof exports === 'object' && typeof module !== 'undefined'",
        "typeof module === 'object' && module.exports",
        "typeof exports !== 'undefined'",
        "root.module || 'exports' in root",
    ],
)
def test_a_pasted_library_defines_its_global(pool, probe):
    code = f"(function (root, f) {{ if ({probe}) module.exports = f; else root.twice = f }})(this, n => n*2); twice(2)"
    assert js(pool, code).check().value == 4


@pytest.mark.parametrize(
    "code",
    [
        "import name from './es.js'\nfunction name() {\n}\nname()",
        "import name from './es.js'\nconst name = 1\nname",
        "var name\nimport name from './es.js'\nname",
    ],
)
def test_a_name_cannot_be_both_imported_and_declared(pool, code):
    failure = js(pool, code).failure
    assert (failure.reason, failure.line) == ("syntax_error", 2)
