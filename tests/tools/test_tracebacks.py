"""A script that looks at its own errors sees its own frames, and none of ours."""

import re

import pytest

from sandpool import ToolError


def bad():
    raise ToolError("no")


@pytest.mark.parametrize(
    ("code", "frames"),
    [
        ("await tools.bad()", ["<eval> (script.js"]),
        ("[1].map(function each() { bad() })", ["each (script.js", "map (native", "<eval> (script.js"]),
        ("require('fs').readFileSync('absent')", ["<eval> (script.js"]),
        ("await new Promise((_, no) => setTimeout(function late() { no(new Error()) }))", ["late (script.js"]),
    ],
)
def test_a_javascript_errors_stack_has_only_the_scripts_frames(pool, code, frames):
    stack = pool.run("js", f"try {{ {code} }} catch (error) {{ error.stack }}", functions={"bad": bad}).check().value
    assert re.findall(r"at (.*?)[:)]", stack) == frames


@pytest.mark.parametrize("call", ["await tools.bad()", "await asyncio.gather(tools.bad())", "bad()", "read_text('a')"])
def test_pythons_tracebacks_have_only_the_scripts_frames(pool, call):
    code = f"""
import asyncio, logging, sys, traceback
async def work():
    try:
        {call}
    except Exception:
        traceback.print_exc()
        traceback.print_exc(limit=-1)
        traceback.print_stack()
        logging.exception("failed", stack_info=True)
        sys.excepthook(*sys.exc_info())
await work()"""
    with pool.session("python", functions={"bad": bad}) as session:
        for name, result in (
            ("script.py", pool.run("python", code, functions={"bad": bad})),
            ("<cell 1>", session.run(code)),
        ):
            frames = re.findall(r'File "(.*)", line (\d+)', result.check().stderr)
            assert frames == [(name, line) for line in ("5", "5", "12", "9", "5", "12", "10", "5")]


def test_pythons_own_library_stays_in_a_traceback(pool):
    code = "import json, traceback\ntry: json.loads('x')\nexcept ValueError: traceback.print_exc()"
    assert "json/decoder.py" in pool.run("python", code).stderr
