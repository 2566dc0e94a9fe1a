"""jq, from npm's jq-wasm."""

from engine_build.linking import GUESTS, Built, assemble, link, notices, with_resettable_heap
from engine_build.toolchain import Package, binaryen, member

PACKAGE = Package("jq-wasm@3.0.0-jq-1.8.2", "ef502068f5cb0ca5fd557550cc94a1aedf39143da89aea4182bcdf4640de9bd0")
# The build's minified imports, and the glue that answers each. The rest (abort, assertions, signals) are traps.
_IMPORTS = {
    "b": "exit",
    "p": "exit",
    "c": "fd_close",
    "d": "fd_write",
    "h": "fd_read",
    "x": "fd_seek",
    "y": "fd_fdstat_get",
    "g": "date_now",
    "r": "gmtime",
    "s": "gmtime",  # localtime
    "t": "timegm",  # mktime
    "u": "timegm",
    "v": "tzset",
    "w": "strptime",
    "j": "environ_get",
    "l": "environ_sizes_get",
    "k": "resize_heap",
    "z": "random_get",
    **dict.fromkeys("nACD", "deny2"),  # getcwd, lstat, stat, fstat
    **dict.fromkeys("ei", "deny3"),  # fcntl, ioctl
    **dict.fromkeys("fmB", "deny4"),  # openat, readlinkat, fstatat
}


# Three of its functions, as wasm-dis numbers them.
_MALLOC, _FREE, _QSORT = "$20", "$3", "$339"


def _patched() -> bytes:
    text = binaryen("reading jq", "wasm-dis", {"jq": member(PACKAGE, "dist/build/jq.wasm")}).decode()
    text = text.replace("$global$0", "$__stack_pointer")  # the stack check finds it by this name
    text = text.replace(f"(call {_QSORT}\n", "(call $qsort\n")
    added = (
        ' (import "sort" "qsort" (func $qsort (param i32 i32 i32 i32)))\n'
        f' (export "malloc" (func {_MALLOC})) (export "free" (func {_FREE}))\n'
    )
    return text.replace("\n (import ", f"\n{added} (import ", 1).encode()


def build() -> Built:
    # Binaryen 132 gives its call of the handler a wrong type in memory, but writes it out rightly.
    guard = ("--stack-check", "--pass-arg=stack-check-handler@stack_overflow", "--no-validation")
    engine = with_resettable_heap("jq", binaryen("guarding the stack of jq", "wasm-opt", {"jq": _patched()}, *guard))
    engine.rewire(lambda entry: (entry.module, _IMPORTS.get(entry.name, entry.name)))
    glue, sort = (assemble(f"jq {name}", (GUESTS / f"jq/{name}.wat").read_text()) for name in ("glue", "sort"))
    binary = link("jq", glue, {"engine": engine, "sort": sort})
    licenses = {"jq-wasm": member(PACKAGE, "LICENSE"), **notices("jq", "oniguruma", "musl", "unicode")}
    expression = "MIT AND BSD-2-Clause AND BSD-3-Clause AND ICU AND ISC AND Unicode-3.0"
    return Built("jq-wasm", "3.0.0-jq-1.8.2", expression, binary, licenses)
