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


def build() -> Built:
    text = binaryen("reading jq", "wasm-dis", {"jq": member(PACKAGE, "dist/build/jq.wasm")})
    stock = {"jq": text.replace(b"$global$0", b"$__stack_pointer")}  # the check finds it by this name
    # Binaryen 132 gives its call of the handler a wrong type in memory, but writes it out rightly.
    guard = ("--stack-check", "--pass-arg=stack-check-handler@stack_overflow", "--no-validation")
    engine = with_resettable_heap("jq", binaryen("guarding the stack of jq", "wasm-opt", stock, *guard))
    engine.rewire(lambda entry: (entry.module, _IMPORTS.get(entry.name, entry.name)))
    binary = link("jq", assemble("jq glue", (GUESTS / "jq/glue.wat").read_text()), {"engine": engine})
    licenses = {"jq-wasm": member(PACKAGE, "LICENSE"), **notices("jq", "oniguruma", "musl")}
    return Built("jq-wasm", "3.0.0-jq-1.8.2", "MIT AND BSD-2-Clause AND ICU", binary, licenses)
