"""QuickJS-NG, from npm's quickjs-wasi."""

from engine_build.binaryen import binaryen
from engine_build.linking import GUESTS, Built, assemble, link, notices, with_resettable_heap
from engine_build.packages import Package, fetch, unpack

PACKAGE = Package("npm", "quickjs-wasi@3.7.1", "8c3aaf3e2ec0caaa6c025631dbb1454217454ce82ec5b196520adc00ddfb9156")
# The package is built for size. Inlining makes large jobs about a third faster.
_FOR_SPEED = "-O3 -ifwl --flexible-inline-max-function-size 120 --always-inline-max-function-size 60"


def _glue() -> str:
    folder = GUESTS / "javascript"
    body = "\n".join((folder / f"{name}.js").read_text() for name in ("format", "platform", "api", "run"))
    prelude = f'(put, get, evaluate, drain, wait, encode, decode, uniform) => {{"use strict";{body}}}\0'.encode()
    text = (folder / "glue.wat").read_text().replace("{{prelude_size}}", str(len(prelude)))
    return text.replace("{{prelude}}", "".join(f"\\{byte:02x}" for byte in prelude))


def build() -> Built:
    stock = {"QuickJS": unpack(fetch(PACKAGE))["quickjs.wasm"]}
    engine = with_resettable_heap("QuickJS", binaryen("optimising QuickJS", "wasm-opt", stock, *_FOR_SPEED.split()))
    binary = link("QuickJS", assemble("QuickJS glue", _glue()), {"engine": engine})
    licenses = {"quickjs-wasi": unpack(fetch(PACKAGE))["LICENSE"], **notices("quickjs-ng", "musl", "wasi-libc")}
    expression = "MIT AND Apache-2.0 AND BSD-2-Clause AND BSD-3-Clause AND CC0-1.0 AND ISC AND Unicode-3.0"
    return Built("quickjs-wasi", "3.7.1", expression, binary, licenses)
