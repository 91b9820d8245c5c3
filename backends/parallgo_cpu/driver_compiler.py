"""Numba, set up to compile the drivers: functions of integers, ranges and tuples.

`numba.cfunc` takes five times as long. It loads all of Numba's support for NumPy, and then
optimises and links each helper by itself. Here Numba only infers types and lowers, into one module
of LLVM IR, which `native` then compiles.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib import import_module
from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.core import codegen, compiler, cpu, imputils, typed_passes, untyped_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager
from numba.core.typing import context, templates

WORD = ir.IntType(64)
_IMPLEMENTATIONS = ("builtins", "iterators", "numbers", "rangeobj", "tupleobj")
_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    typed_passes.NopythonTypeInference,
    typed_passes.IRLegalization,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)

_Function = TypeVar("_Function", bound=Callable[..., Any])
# The types and the code of the functions that drivers may call, beyond Numba's operators.
_declarations, _definitions = templates.Registry(), imputils.Registry()


def intrinsic(emit: Callable[..., Any]) -> Callable[..., int]:
    """Lets drivers call `emit(builder, *arguments)`, which gives an int64 or nothing."""
    _define(emit, lambda target, builder, *arguments: emit(builder, *arguments))
    return emit


def jitted(helper: _Function) -> _Function:
    """Lets drivers call a helper. It is compiled once, for int64 arguments."""
    _define(helper, partial(_call, helper))
    return helper


def generate(functions: Sequence[Callable[..., None]]) -> str:
    """A module in which each of these is a C function of int64, under its own name."""
    with global_compiler_lock:
        target, library = _target(), _DriverLibrary()
        with target.push_code_library(library):
            for function in functions:
                kind = ir.FunctionType(ir.VoidType(), [WORD] * function.__code__.co_argcount)
                entry = ir.Function(library.module, kind, function.__name__)
                builder = ir.IRBuilder(entry.append_basic_block())
                _call(function, target, builder, *entry.args)
                builder.ret_void()
    return str(library.module)


def _define(function: Callable[..., Any], emit: Callable[..., Any]) -> None:
    class Declaration(templates.AbstractTemplate):  # type: ignore[misc]
        key, prefer_literal = staticmethod(function), True

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return types.int64(*arguments)

    def definition(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = map(partial(_as_word, target, builder), signature.args, values)
        return emit(target, builder, *words) or WORD(0)

    _declarations.register_global(function, types.Function(Declaration))
    _definitions.lower(function, types.VarArg(types.Any))(definition)


def _as_word(target: Any, builder: Any, kind: Any, value: Any) -> Any:
    """A literal becomes a constant, and a tuple stays as it is."""
    if isinstance(kind, types.IntegerLiteral):
        return WORD(kind.literal_value)
    is_tuple = isinstance(kind, types.BaseTuple)
    return value if is_tuple else target.cast(builder, value, kind, types.int64)


def _call(function: Callable[..., Any], target: Any, builder: Any, *words: Any) -> Any:
    compiled = target.active_code_library.compiled(function)
    returns, arguments = compiled.signature.return_type, compiled.signature.args
    callee = target.declare_function(builder.module, compiled.fndesc)
    callee.linkage = "internal"
    # No driver raises, so the status is dropped.
    _, result = target.call_conv.call_function(builder, callee, returns, arguments, words)
    return None if returns == types.none else _as_word(target, builder, returns, result)


def _choose(comparison: str, target: Any, builder: Any, first: Any, *others: Any) -> Any:
    for other in others:
        first = builder.select(builder.icmp_signed(comparison, other, first), other, first)
    return first


# Numba's own `min` and `max` are compiled by its whole pipeline.
_define(min, partial(_choose, "<"))
_define(max, partial(_choose, ">"))


class _DriverLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Gathers all the functions in one module, and makes no machine code."""

    def __init__(self) -> None:
        super().__init__(_target().codegen(), "drivers")
        self.module = super().create_ir_module("drivers")
        self._results: dict[Callable[..., Any], Any] = {}

    def compiled(self, function: Callable[..., Any]) -> Any:
        if function not in self._results:
            flags, target = compiler.Flags(), _target()
            flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
            flags.error_model = "numpy"
            arguments = (types.int64,) * function.__code__.co_argcount
            contexts = (target.typing_context, target)
            self._results[function] = compiler.compile_extra(
                *contexts, function, arguments, None, flags, {}, self, _DriverPasses
            )
        return self._results[function]

    def create_ir_module(self, name: str) -> Any:
        return self.module

    def add_ir_module(self, module: Any) -> None:
        """It is this library's own module, so there is nothing to add."""


class _DriverPasses(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        passes = PassManager("driver")
        for each in _PASSES:
            passes.add_pass(each)
        passes.finalize()
        return [passes]


class _Typing(context.BaseContext):  # type: ignore[misc]
    """It knows Numba's functions but no attributes, whose declarations load all the rest."""

    def __init__(self) -> None:
        super().__init__()
        self._numbas = templates.Registry()
        self._numbas.functions = templates.builtin_registry.functions
        self._numbas.globals = templates.builtin_registry.globals

    def refresh(self) -> None:
        self.install_registry(_declarations)
        self.install_registry(self._numbas)


class _Target(cpu.CPUContext):  # type: ignore[misc]
    def load_additional_registries(self) -> None:
        import_module("numba.core.typing.builtins")
        for name in _IMPLEMENTATIONS:
            import_module(f"numba.cpython.{name}")
        self.install_registry(_definitions)

    def post_lowering(self, module: Any, library: Any) -> None:
        """Links nothing, since drivers allocate nothing."""


@cache
def _target() -> Any:
    return _Target(_Typing())
