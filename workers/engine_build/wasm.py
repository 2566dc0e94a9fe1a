"""Just enough of WebAssembly's binary format to rewire a module's imports and exports."""

import io
from collections.abc import Callable, Iterator
from typing import NamedTuple

TYPES, IMPORTS, MEMORIES, GLOBALS, EXPORTS, DATA = 1, 2, 5, 6, 7, 11
FUNCTION, TABLE, MEMORY, GLOBAL = range(4)
_CORE_MODULE, _CORE_MODULE_SORT = 1, b"\x00\x11"
_END, _CONSTANTS, _ADD = 0x0B, (0x41, 0x42), 0x6A
_VALUE_TYPES = {0x7F: "i32", 0x7E: "i64", 0x7D: "f32", 0x7C: "f64"}


class Import(NamedTuple):
    module: str
    name: str
    kind: int
    description: bytes


class Export(NamedTuple):
    name: str
    kind: int
    target: int


class _Reader(io.BytesIO):
    def number(self) -> int:
        value = shift = 0
        while (byte := self.read(1)[0]) & 0x80:
            value |= (byte & 0x7F) << shift
            shift += 7
        return value | byte << shift

    def sized(self) -> bytes:
        return self.read(self.number())

    def each(self) -> range:
        return range(self.number())


def _number(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _number(value >> 7)


def _sized(data: bytes) -> bytes:
    return _number(len(data)) + data


def _sections(binary: bytes) -> Iterator[tuple[int, bytes]]:
    """The sections of a module or a component."""
    reader = _Reader(binary[8:])
    while kind := reader.read(1):
        yield kind[0], reader.sized()


class Module:
    def __init__(self, binary: bytes) -> None:
        self._header = binary[:8]
        self._sections = list(_sections(binary))

    def __bytes__(self) -> bytes:
        # Custom sections hold names and linking data, which a finished engine does not need.
        return self._header + b"".join(bytes([kind]) + _sized(body) for kind, body in self._sections if kind)

    def as_shared_library(self, data_bytes: int) -> bytes:
        """Returns the module with the section that tells a dynamic linker how much memory to set aside for its data."""
        memory_info = b"\x01" + _sized(_number(data_bytes) + bytes(3))  # It needs no alignment and no table.
        section = b"\x00" + _sized(_sized(b"dylink.0") + memory_info)
        return self._header + section + bytes(self).removeprefix(self._header)

    def _read(self, wanted: int) -> _Reader:
        return _Reader(next((body for kind, body in self._sections if kind == wanted), b"\0"))

    def _write(self, wanted: int, entries: list[bytes]) -> None:
        new = _number(len(entries)) + b"".join(entries)
        self._sections = [(kind, new if kind == wanted else body) for kind, body in self._sections]

    def imports(self) -> Iterator[Import]:
        reader = self._read(IMPORTS)
        for _ in reader.each():
            module, name, kind = reader.sized().decode(), reader.sized().decode(), reader.number()
            start = reader.tell()
            if kind != MEMORY:
                reader.number()  # its type
            if kind == GLOBAL:
                reader.number()  # whether it is mutable
            elif kind != FUNCTION:
                for _ in range(1 + (reader.number() & 1)):  # its least size, and perhaps its greatest
                    reader.number()
            yield Import(module, name, kind, reader.getvalue()[start : reader.tell()])

    def rewire(self, source_of: Callable[[Import], tuple[str, str]]) -> None:
        entries = []
        for entry in self.imports():
            module, name = source_of(entry)
            entries.append(_sized(module.encode()) + _sized(name.encode()) + bytes([entry.kind]) + entry.description)
        self._write(IMPORTS, entries)

    def signature(self, function: Import) -> str:
        """An imported function's type, in the text format."""
        reader = self._read(TYPES)
        types = [(reader.read(1), reader.sized(), reader.sized())[1:] for _ in reader.each()]
        params, results = (
            " ".join(_VALUE_TYPES[t] for t in side) for side in types[_Reader(function.description).number()]
        )
        return f"(param {params}) (result {results})"

    def exports(self) -> list[Export]:
        reader = self._read(EXPORTS)
        return [Export(reader.sized().decode(), reader.number(), reader.number()) for _ in reader.each()]

    def own_functions(self) -> list[str]:
        """Those that it exports, less any that it only passes on from an import."""
        imported = sum(entry.kind == FUNCTION for entry in self.imports())
        return [e.name for e in self.exports() if e.kind == FUNCTION and e.target >= imported]

    def set_exports(self, exports: list[Export]) -> None:
        self._write(EXPORTS, [_sized(e.name.encode()) + bytes([e.kind]) + _number(e.target) for e in exports])

    def add_memory(self, pages: int) -> int:
        """Makes the module's one memory start larger by so many pages, and returns the number that it had."""
        reader = self._read(MEMORIES)
        if reader.read(2) != b"\x01\x00":
            raise ValueError("the module must have one memory, with no greatest size")
        before = reader.number()
        self._write(MEMORIES, [b"\x00" + _number(before + pages)])
        return before

    def replace_data(self, old: bytes, new: bytes) -> None:
        """Gives other content to the data segment that holds exactly `old`."""
        head, found, tail = self._read(DATA).getvalue().partition(_sized(old))
        if not found or _sized(old) in tail:
            raise ValueError(f"exactly one segment must hold {old!r}")
        self._sections = [(kind, head + _sized(new) + tail if kind == DATA else body) for kind, body in self._sections]

    def mutable_globals(self) -> Iterator[int]:
        """Their indices, in a module that imports no global and starts each from integers."""
        reader = self._read(GLOBALS)
        for index in reader.each():
            _, mutable = reader.read(2)
            while (opcode := reader.read(1)[0]) != _END:
                if opcode in _CONSTANTS:
                    reader.number()
                elif opcode != _ADD:
                    raise ValueError(f"global {index} starts with opcode {opcode:#x}, which is not known here")
            if mutable:
                yield index


def core_modules(component: bytes) -> dict[str, Module]:
    """The modules inside a component, by the names in its name section."""
    modules = [Module(body) for kind, body in _sections(component) if kind == _CORE_MODULE]
    custom = (_Reader(body) for kind, body in _sections(component) if kind == 0)
    names = next(reader for reader in custom if reader.sized() == b"component-name")
    while names.read(1):
        if (table := _Reader(names.sized())).read(2) == _CORE_MODULE_SORT:
            return {
                name.decode(): modules[index] for index, name in ((table.number(), table.sized()) for _ in table.each())
            }
    raise ValueError("the component does not name its modules")
