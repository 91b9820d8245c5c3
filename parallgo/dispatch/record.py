"""`record`: the block, and the way that a call takes through it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from numpy import ndarray
from numpy.typing import NDArray

from parallgo.base import recording as blocks
from parallgo.base import system
from parallgo.device import inputs, ownership, placement, registry, tensors
from parallgo.device.array import Array
from parallgo.device.protocol import Layout, Runtime
from parallgo.device.registry import BackendName
from parallgo.dispatch.recorded_program import Foreign, RecordedProgram
from parallgo.planning.call import HOST_ARRAY
from parallgo.planning.lazy import Lazy
from parallgo.planning.operands import NUMBERS, Composite
from parallgo.planning.recording import Recording, uploaded


class Recorded(NamedTuple):
    """Stands as `backend` in the key of a recorded call, whose plan never waits."""

    runtime: Runtime


class _OpenRecording(Recording):
    def __init__(self) -> None:
        super().__init__()
        # The ids of the owners of the older arrays that the calls read.
        self.read: set[int] = set()
        self.foreign: dict[int, Foreign] = {}
        # By id, the library's own host tables that its calls may take.
        self.constants: dict[int, NDArray[Any]] = {}

    def note(self, operands: list[Any], is_out: bool, layouts: list[Layout]) -> None:
        """Keeps the memory of the device arrays among them, and appends their layouts."""
        for given in _arrays(operands):
            if type(given) is Array:
                layouts.append(given._layout)
                if not self.arena.has_leased(owner := given._owner):
                    self.kept[id(owner)] = owner
                    if not is_out:
                        self.read.add(id(owner))
            elif inputs.is_dask(whole := inputs.unsliced(given)):
                raise TypeError(HOST_ARRAY)
            elif ownership.owner_of(whole):
                layouts.append(self._note_foreign(whole, is_out))

    def _note_foreign(self, given: Any, is_out: bool) -> Layout:
        if tensors.is_copied(given):
            raise ValueError(
                "a tensor with its negative or conjugate bit set cannot be recorded; pass "
                "tensor.resolve_conj().resolve_neg(), made before the block"
            )
        array: Array = inputs.adopted(given)
        was_written = id(given) in self.foreign and self.foreign[id(given)].is_written
        self.foreign[id(given)] = Foreign(array._address, is_out or was_written)
        self.keep(given)
        if not is_out:
            self.read.add(id(given))
        return array._layout

    def has_rebound(self) -> bool:
        """Whether it reads an older array that no one else holds."""
        lone = (key for key in self.read if system.is_only_in(self.kept, key))
        return not all(_is_view(self.kept[key]) for key in lone)


@contextmanager
def record() -> Iterator[RecordedProgram]:
    """Checks, compiles and records the block's calls, for the program's `run` to make.

    Examples:
        >>> x = pg.to_device([3.0, 1.0, 4.0])
        >>> with pg.record() as program:
        ...     x *= 2
        ...     total = pg.reduce(x)
        >>> program.run(times=3)
        >>> float(total)
        64.0
    """
    if blocks.current():
        raise RuntimeError("record blocks cannot be nested; make these calls in the outer block")
    block, program = _OpenRecording(), RecordedProgram()
    try:
        with blocks.opened(block):
            yield program
        program._finish(block, block.foreign, block.has_rebound())
    finally:
        # A traceback keeps this frame.
        del block


def constant(table: NDArray[Any]) -> NDArray[Any]:
    """Lets a recorded call take a host array that the library has made, and uploads it once."""
    if block := blocks.current():
        block.constants[id(table)] = table
    return table


def require_filled(operands: list[Any]) -> None:
    """For a call outside a block."""
    for given in _arrays(operands):
        if type(given) is Array:
            blocks.require_filled(given._owner)


def record_call(
    block: _OpenRecording, operands: list[Any], backend: Any, run: Callable[[Recorded], Any]
) -> Any:
    """Calls `run`, whose launches become steps. If it raises, it leaves none."""
    counts = len(block.steps), len(block.checks)
    layouts: list[Layout] = []
    block.note(operands[:1], True, layouts)
    block.note(operands[1:], False, layouts)
    runtime = _place(block, layouts, backend)
    if block.constants:
        _upload_constants(block, runtime, operands)
    try:
        result = run(Recorded(runtime))
    except BaseException:
        del block.steps[counts[0] :], block.checks[counts[1] :]
        raise
    block.runtime = runtime
    return result


def _upload_constants(block: _OpenRecording, runtime: Runtime, operands: list[Any]) -> None:
    for k, given in enumerate(operands):
        if id(given) in block.constants:
            operands[k] = uploaded(runtime, given)
        elif type(given) is Composite:
            _upload_constants(block, runtime, given.operands)


def _place(block: _OpenRecording, layouts: list[Layout], backend: BackendName) -> Runtime:
    own, homes = block.runtime, {layout.runtime for layout in layouts}
    if own and homes <= {own} and (backend is None or placement.allows(backend, own)):
        return own
    runtime = placement.place(layouts, backend) if layouts else registry.for_new_arrays(backend)
    if own and own.device != runtime.device:
        raise ValueError(
            f"a program runs on one device, but this call is on {runtime.device.id} and the "
            f"earlier ones are on {own.device.id}; move the arrays with to_device"
        )
    if not homes | {own} <= {runtime, None}:
        raise ValueError(
            f"the arrays are in different contexts of {runtime.device.id}, but a program runs in "
            f"one; make them all with one library"
        )
    if not runtime.can_record:
        raise RuntimeError(f"the {runtime.device.backend} backend cannot record programs")
    return runtime


def _arrays(operands: Iterable[Any]) -> list[Any]:
    """All that may be arrays, with those in tuples, functions and lazies."""
    found, rest = [], list(operands)
    for given in rest:
        if (kind := type(given)) is Array:
            found.append(given)
        elif kind is Composite:
            rest += given.operands
        elif kind is Lazy:
            rest += given._operand.operands
        elif kind in NUMBERS or kind is ndarray or kind is range:
            pass
        elif isinstance(given, tuple):
            rest += given
        else:
            found.append(given)
    return found


def _is_view(owner: Any) -> bool:
    """Whether it is another library's view, which may be dropped while its array lives on."""
    return any(getattr(owner, name, None) is not None for name in ("base", "_base", "base_data"))
