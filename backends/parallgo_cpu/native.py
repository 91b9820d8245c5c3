"""LLVM IR to callable machine code, by way of the kernel cache."""

from collections.abc import Callable
from functools import cache
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from parallgo import kernel_cache

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
llvm.initialize_native_asmparser()

CPU = llvm.get_host_cpu_name()
_TARGET = (llvm.get_process_triple(), CPU)
FEATURES = llvm.get_host_cpu_features().flatten()
_OPTIMISATION = 2

# Code is never unloaded, since a worker thread may be running it.
_engines: list[Any] = []


def load(key: tuple[object, ...], make_ir: Callable[[], str]) -> Callable[[str], int]:
    """Gives the address of each function in the module that `key` identifies."""
    full_key = (*key, llvmlite.__version__, _TARGET, FEATURES, _OPTIMISATION)
    machine_code = kernel_cache.fetch(full_key, lambda: _compile(make_ir()))
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(machine_code))
    engine.finalize_object()
    _engines.append(engine)
    return engine.get_function_address  # type: ignore[no-any-return]


@cache
def load_source(source: str) -> Callable[[str], int]:
    return load((source,), lambda: source)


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
    passes.getModulePassManager().run(module, passes)
    return bytes(machine.emit_object(module))
