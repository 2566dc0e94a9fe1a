"""Binaryen's tools, which assemble, merge and trim modules."""

import functools
import tempfile
from pathlib import Path

from engine_build.packages import Files, Package, fetch, node_command, unpack
from engine_build.steps import cached, run

BINARYEN = Package("npm", "binaryen@132.0.0", "6543555fb29bb92548f325c7dc18e9ab7dbb1215edda25993d1e3f71d85b8618")
# By name, because -all lets Binaryen emit proposals that wasmtime rejects.
_FEATURES = (
    "bulk-memory bulk-memory-opt call-indirect-overlong extended-const multimemory multivalue mutable-globals "
    "nontrapping-float-to-int reference-types sign-ext simd"
)


@functools.cache
def _tools() -> Files:
    return unpack(fetch(BINARYEN))


def binaryen(step: str, tool: str, inputs: dict[str, bytes], *flags: str) -> bytes:
    """Runs one of Binaryen's tools over modules, binary or text. Their names matter only to wasm-merge."""

    def make() -> bytes:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for file in (tool, "package.json"):
                (folder / file).write_bytes(_tools()[f"bin/{file}"])
            arguments = []
            for index, (module, content) in enumerate(inputs.items()):
                (folder / f"{index}.wasm").write_bytes(content)
                arguments += [f"{index}.wasm", module] if tool == "wasm-merge" else [f"{index}.wasm"]
            features = [f"--enable-{feature}" for feature in _FEATURES.split()]
            run([*node_command("node"), tool, *arguments, *features, *flags, "-o", "out"], folder)
            return (folder / "out").read_bytes()

    settings = repr((BINARYEN, _FEATURES, tool, list(inputs), flags)).encode()
    return cached(step, [settings, *inputs.values()], make)
