"""LLVM IR to callable machine code, by way of the kernel cache.

Call its functions only inside `shielded`.
"""

import ctypes
import re
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from parallgo.base import kernel_cache
from parallgo.base.locks import once
from parallgo.base.miscompilation import may_be_miscompiled

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
llvm.initialize_native_asmparser()

CPU = llvm.get_host_cpu_name()
_TARGET = (llvm.get_process_triple(), CPU)
FEATURES = llvm.get_host_cpu_features().flatten()
_OPTIMISATION = 2
# The name of a variable, or of a function that is not internal.
_DEFINED = re.compile(r'^(?:define (?!internal)[\w ]+)?@"?(\w+)', re.MULTILINE)

# The engines of garbage-collected code. They are closed at the next load, since a finalizer could
# be interrupted, or meet a fork, while it holds llvmlite's lock.
_unused: list[Any] = []


class Code:
    """Machine code, which gives the address of each name. Keep it while any thread may run it."""

    def __init__(self, machine_code: bytes, names: Iterable[str]) -> None:
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
        weakref.finalize(self, _unused.append, engine).atexit = False
        engine.add_object_file(llvm.ObjectFileRef.from_data(machine_code))
        engine.finalize_object()
        self._addresses = {name: int(engine.get_global_value_address(name)) for name in names}

    def __getitem__(self, name: str) -> int:
        return self._addresses[name]

    def keep_for(self, launch: Callable[..., object]) -> None:
        """Keeps the code for as long as a function that knows only its addresses."""
        vars(launch)["code"] = self


_by_source: weakref.WeakValueDictionary[str, Code] = weakref.WeakValueDictionary()


def load(key: tuple[object, ...], make_ir: Callable[[], str], names: Iterable[str]) -> Code:
    """The module that `key` identifies."""

    def fetched(level: int) -> bytes:
        full_key = (*key, llvmlite.__version__, _TARGET, FEATURES, level)
        return kernel_cache.fetch(full_key, lambda: _compile(make_ir(), level))

    with suppress(IndexError):
        while True:
            _unused.pop().close()
    machine_code = fetched(_OPTIMISATION)
    return Code(fetched(0) if may_be_miscompiled(machine_code) else machine_code, names)


def load_source(source: str) -> Code:
    return once(
        _by_source, source, lambda: load((source,), lambda: source, _DEFINED.findall(source))
    )


def define(name: str, address: int) -> None:
    """Lets the code that is loaded from now on call this function."""
    llvm.add_symbol(name, address)


def _machine(level: int = _OPTIMISATION) -> Any:
    triple, cpu = _TARGET
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu=cpu, features=FEATURES, opt=level, codemodel="jitdefault", jit=True
    )


def _compile(source: str, level: int = _OPTIMISATION) -> bytes:
    """`level` is the code generator's. The IR is always optimised.

    llvmlite holds one lock during each call into LLVM, so that callers can share a context. This
    module has a context and a target machine of its own. So the two long calls go to the bare C
    functions (`_cfn`), and other kernels compile and load meanwhile.
    """
    machine = _machine(level)
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        _optimise(machine, module)
        return _emit_object(machine, module)


def _optimise(machine: Any, module: Any) -> None:
    # The vectors and the unrolling are explicit already.
    tuning = llvm.create_pipeline_tuning_options(speed_level=_OPTIMISATION)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, tuning)
    manager = passes.getModulePassManager()
    llvm.ffi.lib.LLVMPY_RunNewModulePassManager._cfn(manager, module, passes)
    # llvmlite's order of base classes hides the destructor, and so leaks 85 KB for each module.
    if type(manager)._dispose is llvm.ffi.ObjectRef._dispose:
        llvm.newpassmanagers.NewPassManager._dispose(manager)
        manager.detach()


def _emit_object(machine: Any, module: Any) -> bytes:
    lib = llvm.ffi.lib
    with llvm.ffi.OutputString() as error:
        if not (buffer := lib.LLVMPY_TargetMachineEmitToMemory._cfn(machine, module, 1, error)):
            raise RuntimeError(str(error))
    code = ctypes.string_at(lib.LLVMPY_GetBufferStart(buffer), lib.LLVMPY_GetBufferSize(buffer))
    lib.LLVMPY_DisposeMemoryBuffer(buffer)
    return code
