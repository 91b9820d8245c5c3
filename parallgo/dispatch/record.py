"""`record`: the block, and the way that a call takes through it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from numpy import ndarray
from numpy.typing import NDArray

from parallgo.base import recording as blocks
from parallgo.base import system
from parallgo.device import inputs, placement, registry, tensors
from parallgo.device.array import Array
from parallgo.device.protocol import Runtime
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
        # By id, the library's own host tables that the next call may take.
        self.constants: dict[int, NDArray[Any]] = {}

    def note(self, given: Any, is_out: bool) -> Any:
        """Keeps an operand's memory, and gives its layout if it is a device array."""
        array = given if type(given) is Array else self._adopted(given, is_out)
        if type(array) is not Array:
            return None
        owner = array._owner if array is given else inputs.unsliced(given)
        if not self.arena.has_leased(owner):
            self.keep(owner)
            if not (is_out or _is_view(owner)):
                self.read.add(id(owner))
        return array._layout

    def _adopted(self, given: Any, is_out: bool) -> Any:
        if inputs.is_dask(whole := inputs.unsliced(given)):
            raise TypeError(HOST_ARRAY)
        if type(array := inputs.adopted(given)) is Array:
            address = array._address if whole is given else inputs.adopted(whole)._address
            is_out = is_out or (id(whole) in self.foreign and self.foreign[id(whole)].is_written)
            self.foreign[id(whole)] = Foreign(address, is_out)
            if array._owner is not whole and tensors.is_copied(whole):
                raise ValueError(
                    "a tensor with its negative or conjugate bit set cannot be recorded; pass "
                    "tensor.resolve_conj().resolve_neg(), made before the block"
                )
        return array

    def has_rebound(self) -> bool:
        """Whether it reads an older array that no one else holds."""
        return any(system.is_only_in(self.kept, key) for key in self.read)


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
    layouts = [block.note(given, True) for given in _arrays(operands[:1])]
    layouts += [block.note(given, False) for given in _arrays(operands[1:])]
    runtime = _place(block, [layout for layout in layouts if layout], backend)
    while block.constants:
        _, table = block.constants.popitem()
        operands[:] = [uploaded(runtime, table) if each is table else each for each in operands]
    try:
        result = run(Recorded(runtime))
    except BaseException:
        del block.steps[counts[0] :], block.checks[counts[1] :]
        raise
    block.runtime = runtime
    return result


def _place(block: _OpenRecording, layouts: list[Any], backend: BackendName) -> Runtime:
    own = block.runtime
    is_there = all(layout.runtime is own for layout in layouts)
    if own and is_there and (backend is None or placement.allows(backend, own)):
        return own
    runtime = placement.place(layouts, backend) if layouts else registry.for_new_arrays(backend)
    if own and own.device != runtime.device:
        raise ValueError(
            f"a program runs on one device, but this call is on {runtime.device.id} and the "
            f"earlier ones are on {own.device.id}; move the arrays with to_device"
        )
    if any(each is not runtime for each in (own or runtime, *(each.runtime for each in layouts))):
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
        if (kind := type(given)) is Composite:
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
