"""LLVM IR to callable machine code, by way of the kernel cache."""

import re
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from parallgo.base import kernel_cache
from parallgo.base.shielding import shielded

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
llvm.initialize_native_asmparser()

CPU = llvm.get_host_cpu_name()
_TARGET = (llvm.get_process_triple(), CPU)
FEATURES = llvm.get_host_cpu_features().flatten()
_OPTIMISATION = 2
# The name of a variable, or of a function that is not internal.
_DEFINED = re.compile(r'^(?:define (?!internal)[\w ]+)?@"?(\w+)', re.MULTILINE)

# The engines of code that has died. They are closed at the next load, since a finalizer could be
# interrupted, or meet a fork, while it holds llvmlite's lock.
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
    full_key = (*key, llvmlite.__version__, _TARGET, FEATURES, _OPTIMISATION)

    def loaded() -> Code:
        while _unused:
            _unused.pop().close()
        return Code(kernel_cache.fetch(full_key, lambda: _compile(make_ir())), names)

    return shielded(loaded)


def load_source(source: str) -> Code:
    if (code := _by_source.get(source)) is None:
        code = _by_source[source] = load((source,), lambda: source, _DEFINED.findall(source))
    return code


def define(name: str, address: int) -> None:
    """Lets the code that is loaded from now on call this function."""
    shielded(llvm.add_symbol, name, address)


def _machine() -> Any:
    triple, cpu = _TARGET
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu=cpu, features=FEATURES, opt=_OPTIMISATION, codemodel="jitdefault", jit=True
    )


def _compile(source: str) -> bytes:
    machine = _machine()
    module = llvm.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    # The vectors and the unrolling are explicit already.
    tuning = llvm.create_pipeline_tuning_options(speed_level=_OPTIMISATION)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, tuning)
    manager = passes.getModulePassManager()
    manager.run(module, passes)
    # llvmlite's order of base classes hides the destructor, and so leaks 85 KB for each module.
    if type(manager)._dispose is llvm.ffi.ObjectRef._dispose:
        llvm.newpassmanagers.NewPassManager._dispose(manager)
        manager.detach()
    return bytes(machine.emit_object(module))
