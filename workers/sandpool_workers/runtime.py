"""All use of wasmtime's private bindings.

The public `Func.__call__` and host callbacks check and box every value, at 10 to 50 microseconds a call. The C API's
unchecked calls cost about one, and are safe here because each function's type is checked once, when it is bound.
One setting that we need has no public name either.

Any release of wasmtime may change these, and a C function that is called with the wrong arguments corrupts memory
without an error. So `check_bindings` compares them with what this file expects, before any is used.
"""

import ctypes
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

import wasmtime

ffi: Any = getattr(wasmtime, "_ffi", None)
_SLOT = 16  # This is the size of wasmtime_val_raw_t.
_TYPES = {"I": wasmtime.ValType.i32, "i": wasmtime.ValType.i32, "q": wasmtime.ValType.i64, "d": wasmtime.ValType.f64}
_Callback = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
_ADDRESS_SPACE = memoryview((ctypes.c_char * (1 << 62)).from_address(0)).cast("B")

# The C functions that we call, as "arguments>result". Each * is a level of pointer, and a number is a size in bytes.
_C_FUNCTIONS = {
    "wasm_trap_delete": "*>",
    "wasmtime_config_async_stack_size_set": "* 8>",
    "wasmtime_error_delete": "*>",
    "wasmtime_func_call_unchecked": "* * * 8 **>*",
    "wasmtime_global_get": "* * *>",
    "wasmtime_global_set": "* * *>*",
    "wasmtime_linker_define_func_unchecked": "* * 8 * 8 * (8 * * 8>8) 8 (8>)>*",
    "wasmtime_trap_code": "* *>1",
    "wasmtime_trap_new": "* 8>*",
}
# These are checked too, because assigning to a setting that no longer exists would succeed and do nothing.
_SETTINGS = ("max_wasm_stack", "macos_use_mach_ports", "native_unwind_info", "memory_may_move")
_KNOWN_GOOD = "wasmtime>=49,<52"


class IncompatibleError(Exception):
    """The installed wasmtime differs from what this file was written for."""

    def __init__(self, difference: str) -> None:
        super().__init__(
            f"sandpool cannot safely use {version() or 'this wasmtime'}, because {difference}; upgrade sandpool, or "
            f"run `pip install '{_KNOWN_GOOD}'`"
        )


def _member(owner: object, name: str) -> Any:
    try:
        return getattr(owner, name)
    except AttributeError:
        raise IncompatibleError(f"its bindings have no {name}") from None


def _shape(c_type: Any) -> str:
    """Describe a ctypes type in the notation of _C_FUNCTIONS."""
    if c_type is None:
        return ""
    if hasattr(c_type, "_argtypes_"):
        return f"({_signature(c_type._argtypes_, c_type._restype_)})"
    depth = 0
    while issubclass(c_type, ctypes._Pointer):
        c_type, depth = c_type._type_, depth + 1
    return "*" * depth or str(ctypes.sizeof(c_type))


def _signature(arguments: Any, result: Any) -> str:
    return f"{' '.join(map(_shape, arguments or ()))}>{_shape(result)}"


def check_bindings() -> None:
    """Raise IncompatibleError unless wasmtime's private bindings are what this file expects."""
    library = _member(_member(wasmtime, "_ffi"), "dll")
    for name, expected in _C_FUNCTIONS.items():
        _member(ffi, name)
        function = _member(library, name)
        if _signature(function.argtypes, function.restype) != expected:
            raise IncompatibleError(f"the signature of {name} has changed")
    if ctypes.sizeof(_member(ffi, "wasmtime_val_raw_t")) != _SLOT:
        raise IncompatibleError("the size of wasmtime_val_raw_t has changed")
    for owner, names in (
        (ffi, ("wasm_trap_t", "wasmtime_func_unchecked_callback_t", "wasmtime_trap_code_t", "wasmtime_val_t")),
        (wasmtime.Config, ("ptr", *_SETTINGS)),
        (wasmtime.FuncType, ("ptr",)),
        (wasmtime.Linker, ("ptr",)),
        (wasmtime.Store, ("_context",)),
        (wasmtime.WasmtimeError, ("_from_ptr",)),
    ):
        for name in names:
            _member(owner, name)


def view(address: int, size: int) -> memoryview:
    return _ADDRESS_SPACE[address : address + size]


def version() -> str:
    """Returns wasmtime's name and version, read from the name of its dist-info folder.

    Using importlib.metadata would add a third to the time to start.
    """
    return ",".join(sorted(p.stem for p in Path(wasmtime.__file__).parent.parent.glob("wasmtime-*.dist-info")))


def new_engine(stack_bytes: int) -> wasmtime.Engine:
    config = wasmtime.Config()
    config.max_wasm_stack = stack_bytes
    # Engine() aborts if the async stack is smaller than the WebAssembly stack.
    ffi.wasmtime_config_async_stack_size_set(config.ptr(), stack_bytes + (1 << 20))
    config.macos_use_mach_ports = False  # Mach ports do not survive a fork.
    config.native_unwind_info = False
    config.memory_may_move = False
    return wasmtime.Engine(config)


def address_of(store: wasmtime.Store, memory: wasmtime.Memory) -> int:
    return ctypes.addressof(memory.data_ptr(store).contents)


class Host:
    """The functions that an engine may import. An exception in one stops the guest, and is kept in `error`."""

    def __init__(self, engine: wasmtime.Engine) -> None:
        self.linker = wasmtime.Linker(engine)
        self.error: Exception | None = None
        self._callbacks: list[object] = []

    def define(self, name: str, signature: str, function: Callable[..., Any]) -> None:
        """Lets the guest import `function` as `sandpool.<name>`.

        `signature` holds `struct` codes for the parameters and the result, such as "II>q": I or i for an i32, q for an
        i64, and d for an f64.
        """
        params, _, result = signature.partition(">")
        unpack = struct.Struct("<" + "".join(f"{c}{_SLOT - struct.calcsize(c)}x" for c in params)).unpack_from
        pack = struct.Struct("<" + result).pack_into

        def callback(_env: int, _caller: int, slots: int, _count: int) -> int:
            try:
                value = function(*unpack(_ADDRESS_SPACE, slots))
                if result:
                    pack(_ADDRESS_SPACE, slots, value)
            except Exception as error:
                self.error = error
                return ctypes.addressof(ffi.wasmtime_trap_new(b"stopped", 7).contents)
            return 0

        self._callbacks.append(native := _Callback(callback))
        kind = wasmtime.FuncType([_TYPES[c]() for c in params], [_TYPES[c]() for c in result])
        failure = ffi.wasmtime_linker_define_func_unchecked(
            *(self.linker.ptr(), b"sandpool", 8, name.encode(), len(name), kind.ptr()),
            *(
                ctypes.cast(native, ffi.wasmtime_func_unchecked_callback_t),
                None,
                ctypes.CFUNCTYPE(None, ctypes.c_void_p)(),
            ),
        )
        if failure:
            raise wasmtime.WasmtimeError._from_ptr(failure)


def bind_run(store: wasmtime.Store, function: wasmtime.Func) -> Callable[[], str | None]:
    """Wraps a guest function that takes and returns nothing.

    The wrapper returns the name of the trap, if there was one.
    """
    if function.type(store).params or function.type(store).results:
        raise TypeError("an engine's run must take and return nothing")
    trap = ctypes.POINTER(ffi.wasm_trap_t)()
    code = ffi.wasmtime_trap_code_t()
    names = {member.value: member.name for member in wasmtime.TrapCode}
    arguments = (store._context(), ctypes.byref(_member(function, "_func")), None, 0, ctypes.byref(trap))
    call = ffi.wasmtime_func_call_unchecked

    def run() -> str | None:
        if error := call(*arguments):
            ffi.wasmtime_error_delete(error)
            return "HOST"
        if not trap:
            return None
        name = names.get(code.value, "UNKNOWN") if ffi.wasmtime_trap_code(trap, ctypes.byref(code)) else "HOST"
        ffi.wasm_trap_delete(trap)
        ctypes.memset(ctypes.byref(trap), 0, ctypes.sizeof(trap))
        return name

    return run


class Globals:
    """An instance's mutable globals, each of which is an i32 or an i64."""

    def __init__(self, store: wasmtime.Store, variables: list[wasmtime.Global]) -> None:
        self._context = store._context()
        self._handles = [ctypes.byref(_member(variable, "_global")) for variable in variables]
        self._fields = [str(variable.type(store).content) for variable in variables]
        self._scratch = self._read()

    def _read(self) -> list[Any]:
        values = [ffi.wasmtime_val_t() for _ in self._handles]
        for handle, value in zip(self._handles, values, strict=True):
            ffi.wasmtime_global_get(self._context, handle, ctypes.byref(value))
        return values

    def values(self) -> list[int]:
        return [getattr(value.of, field) for value, field in zip(self._read(), self._fields, strict=True)]

    def assign(self, numbers: list[int]) -> None:
        for value, field, number in zip(self._scratch, self._fields, numbers, strict=True):
            setattr(value.of, field, number)
        self._setter(self._scratch)()

    def restorer(self) -> Callable[[], None]:
        """Returns a function that gives them the values that they have now."""
        return self._setter(self._read())

    def _setter(self, values: list[Any]) -> Callable[[], None]:
        calls = [
            (self._context, handle, ctypes.byref(value)) for handle, value in zip(self._handles, values, strict=True)
        ]

        def set_all() -> None:
            for arguments in calls:
                if error := ffi.wasmtime_global_set(*arguments):
                    raise wasmtime.WasmtimeError._from_ptr(error)

        return set_all
