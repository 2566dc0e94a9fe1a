"""Makes one module of an engine, its glue, io.wat and layer.wat, whose only imports are the host's few functions."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from engine_build.binaryen import binaryen
from engine_build.wasm import GLOBAL, MEMORY, Export, Import, Module

GUESTS = Path(__file__).parent.parent / "guests"
LICENSES = Path(__file__).parent.parent / "licenses"
_FOR_THE_WORKER = "setup run begin_cell collect_files forget_job_files make_patch apply_patch memory buffer shadow"


class Built(NamedTuple):
    id: str
    version: str
    license: str
    binary: bytes
    notices: dict[str, bytes]

    def record(self) -> dict[str, object]:
        """What a pool is told of the engine, in the fields of `sandpool_workers.engines.base.Record`."""
        facts = {"size": len(self.binary), "sha256": hashlib.sha256(self.binary).hexdigest()}
        return {"id": self.id, "version": self.version, "license": self.license, **facts}


def assemble(step: str, text: str) -> Module:
    return Module(binaryen(f"assembling {step}", "wasm-as", {step: text.encode()}))


def with_resettable_heap(step: str, binary: bytes) -> Module:
    """Sends memory.size and memory.grow to io.wat. Real memory cannot shrink, so it could not be reused otherwise."""
    text = binaryen(f"reading {step}", "wasm-dis", {step: binary}).decode()
    if "(memory.size)" not in text:
        raise ValueError(f"{step} does not size its heap with memory.size")
    text = text.replace("(memory.size)", "(call $io.pages)").replace("(memory.grow\n", "(call $io.grow\n")
    imports = (
        ' (import "io" "pages" (func $io.pages (result i32)))\n'
        ' (import "io" "grow" (func $io.grow (param i32) (result i32)))\n'
    )
    return assemble(step, text.replace("\n (import ", f"\n{imports} (import ", 1))


def link(step: str, glue: Module, parts: dict[str, Module]) -> bytes:
    """Links an engine whose glue is a module of its own. `parts["engine"]` has the memory."""
    return _merge(step, "glue", {"glue": glue, **parts})


def link_compiled(step: str, engine: Module, **others: Module) -> bytes:
    """Links an engine that was compiled together with its glue."""
    return _merge(step, "engine", {"engine": engine, **others})


def _merge(step: str, glue: str, parts: dict[str, Module]) -> bytes:
    """An import is answered by the part that it names, or else by the glue's export of its name, or else by a trap."""
    common = {name: assemble(name, (GUESTS / f"{name}.wat").read_text()) for name in ("io", "layer")}
    parts = {glue: parts[glue], **common, **parts}
    engine = parts["engine"]
    engine.set_exports([e._replace(name="memory") if e.kind == MEMORY else e for e in engine.exports()])
    answered = {export.name for export in parts[glue].exports()}
    traps: list[str] = []
    for name, part in parts.items():

        def source_of(entry: Import, name: str = name) -> tuple[str, str]:
            if entry.module in parts or entry.module == "sandpool":
                return entry.module, entry.name
            if entry.name in answered:
                return glue, entry.name
            traps.append(f'(func (export "trap{len(traps)}") {parts[name].signature(entry)} unreachable)')
            return "traps", f"trap{len(traps) - 1}"

        part.rewire(source_of)
    parts["traps"] = assemble(f"{step} traps", f"(module {' '.join(traps)})")
    inputs = {name: bytes(part) for name, part in parts.items()}
    # This is not valid until the next step has folded the libraries' base addresses into their tables.
    merged = Module(binaryen(f"linking {step}", "wasm-merge", inputs, "--rename-export-conflicts", "--no-validation"))
    kept = [export for export in merged.exports() if export.name in _FOR_THE_WORKER.split()]
    if glue == "engine":  # The worker reads this after a trap, to tell whether the stack had run out.
        kept += [e._replace(name="stack_pointer") for e in merged.exports() if e.name == "__stack_pointer"]
    merged.set_exports(kept)
    passes = (
        "--remove-unused-module-elements",
        "--simplify-globals",
        "--precompute",
        "--remove-unused-module-elements",
    )
    final = Module(binaryen(f"trimming {step}", "wasm-opt", {step: bytes(merged)}, "--no-validation", *passes))
    if unanswered := [f"{entry.module}.{entry.name}" for entry in final.imports() if entry.module != "sandpool"]:
        raise ValueError(f"{step} still imports {', '.join(unanswered)}")
    # The host restores every exported global after each job, so no state can hide in one.
    others = set(final.mutable_globals()) - {export.target for export in final.exports() if export.kind == GLOBAL}
    final.set_exports(final.exports() + [Export(f"global{index}", GLOBAL, index) for index in sorted(others)])
    return bytes(final)


def notices(*names: str) -> dict[str, bytes]:
    """Licences of code inside an engine whose package does not carry them."""
    return {name: (LICENSES / f"{name}.txt").read_bytes() for name in names}
