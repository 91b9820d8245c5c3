"""`record`: the block, and the way that a call takes through it."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from numpy import generic, ndarray
from numpy.typing import NDArray

from parallgo.base import recording as blocks
from parallgo.base import system
from parallgo.device import inputs, ownership, placement, registry, tensors
from parallgo.device.array import Array
from parallgo.device.protocol import Layout, Runtime
from parallgo.device.registry import BackendName
from parallgo.dispatch.rebinding import Holder, holder_of
from parallgo.dispatch.recorded_program import Foreign, RecordedProgram
from parallgo.planning.call import HOST_ARRAY
from parallgo.planning.lazy import Lazy
from parallgo.planning.operands import Composite
from parallgo.planning.recorded_calls import Recording, uploaded

_INERT = {type(None), bool, int, float, complex, ndarray, range}


class Recorded(NamedTuple):
    """Stands as `backend` in the key of a recorded call, whose plan never waits."""

    runtime: Runtime


class _OpenRecording(Recording):
    def __init__(self) -> None:
        super().__init__()
        # By the ids of their owners: the older arrays that the calls use, and those that they read.
        self.held: dict[int, Holder] = {}
        self.read: set[int] = set()
        self.foreign: dict[int, Foreign] = {}
        # By id, the NumPy scalars that the calls read.
        self.numbers: dict[int, object] = {}
        # By id, the library's own host tables that its calls may take.
        self.constants: dict[int, NDArray[Any]] = {}

    def note(self, operands: list[Any]) -> list[Layout]:
        """Keeps the memory of a call's device arrays, and gives their layouts."""
        layouts, held, read = [], self.held, self.read
        for is_out, part in ((True, operands[:1]), (False, operands[1:])):
            for given in _arrays(part):
                if type(given) is Array:
                    layouts.append(given._layout)
                    is_known = id(owner := given._owner) in (held if is_out else read)
                    if not (is_known or self.arena.has_leased(owner)):
                        self._hold(owner, is_out)
                elif isinstance(given, generic):
                    self.numbers[id(given)] = given
                elif inputs.is_dask(whole := inputs.unsliced(given)):
                    raise TypeError(HOST_ARRAY)
                elif ownership.owner_of(whole):
                    layouts.append(self._note_foreign(whole, is_out))
        return layouts

    def _note_foreign(self, given: Any, is_out: bool) -> Layout:
        if tensors.is_copied(given):
            raise ValueError(
                "a tensor with its negative or conjugate bit set cannot be recorded; pass "
                "tensor.resolve_conj().resolve_neg(), made before the block"
            )
        array: Array = inputs.adopted(given)
        was_written = id(given) in self.foreign and self.foreign[id(given)].is_written
        self._hold(given, is_out)
        self.foreign[id(given)] = Foreign(
            self.held[id(given)], array._address, is_out or was_written
        )
        return array._layout

    def _hold(self, owner: Any, is_out: bool) -> None:
        if id(owner) not in self.held:
            self.held[id(owner)] = holder_of(owner)
        if not is_out:
            self.read.add(id(owner))

    def has_rebound(self) -> bool:
        """Whether it reads an older array, or an older call's total, that the user has let go."""
        numbers, self.numbers = self.numbers, {}
        totals = numbers.keys() & map(id, tuple(blocks.LATEST_TOTALS)) if numbers else ()
        # The list of the latest totals has one reference to each.
        if any(system.other_references(numbers, key) == 1 for key in totals):
            return True
        return any(self.held[key].is_abandoned() for key in self.read)


class _RecordBlock(AbstractContextManager[RecordedProgram]):
    """Not a generator's, which would also be a decorator that drops the program."""

    def __enter__(self) -> RecordedProgram:
        if blocks.current():
            raise RuntimeError(
                "record blocks cannot be nested; make these calls in the outer block"
            )
        block, program = _OpenRecording(), RecordedProgram()
        self._open = block, program, (scope := blocks.opened(block))
        scope.__enter__()
        return program

    def __exit__(self, kind: object, *_: object) -> None:
        block, program, scope = vars(self).pop("_open")
        scope.__exit__(None, None, None)
        if kind is None:
            foreign = [*block.foreign.values()]
            program._finish(block, [*block.held.values()], foreign, block.has_rebound())


def record() -> AbstractContextManager[RecordedProgram]:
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
    return _RecordBlock()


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
    runtime = _place(block, block.note(operands), backend)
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
    if own and homes <= {own} and (backend is None or registry.allows(backend, own)):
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
    if type(runtime).replayer is Runtime.replayer:
        raise RuntimeError(f"the {runtime.device.backend} backend cannot record programs")
    return runtime


def _arrays(operands: Iterable[Any]) -> list[Any]:
    """All that may be device arrays or NumPy scalars, even in tuples, functions and lazies."""
    found, rest = [], list(operands)
    for given in rest:
        if (kind := type(given)) is Array:
            found.append(given)
        elif kind is Composite:
            rest += given.operands
        elif kind is Lazy:
            rest += given._operand.operands
        elif kind in _INERT:
            pass
        elif isinstance(given, tuple):
            rest += given
        else:
            found.append(given)
    return found
