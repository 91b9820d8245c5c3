"""The operands of a call on Dask arrays, with their blocks lined up."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, product, repeat
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
from dask.task_spec import List, TaskRef

from parallgo.algorithms.transfer import to_host
from parallgo.base import dtypes, trees
from parallgo.dask.job import Declared, Form, nested
from parallgo.device import registry
from parallgo.device.array import Array
from parallgo.device.inputs import adopted, is_zipped, refuse_own_arithmetic
from parallgo.dispatch.request import Request
from parallgo.lowering.linking import Values
from parallgo.planning.algorithm import Algorithm
from parallgo.planning.call import Call
from parallgo.planning.lazy import Lazy
from parallgo.planning.operands import Composite, flattened

Index: TypeAlias = tuple[int, ...]
# The lengths of the blocks along each axis. One that is not known is NaN.
Chunks: TypeAlias = tuple[tuple[Any, ...], ...]

# Stands for an unknown length while a call is checked.
_SOME = 2


class Operands:
    """The operands that follow `out`. Those beyond the `names` are what a function captures.

    `line_up` makes every array a Dask array, which a later change to the original does not reach.
    `init` waits for `line_up_init`, after any `merge_axes`.
    """

    def __init__(self, names: Sequence[str], given: Sequence[Any]) -> None:
        self.values: Values = []
        # The positions of the arrays among the values, by their role.
        self._starts, self._inputs, self._captured = list[int](), list[int](), list[int]()
        roles = [self._starts if name == "init" else self._inputs for name in names]
        self.form = self._add_all(given, roles)
        self.chunks: Chunks = ()
        self._count = len(names)

    def _add_all(self, given: Sequence[Any], roles: list[list[int]]) -> tuple[Form, ...]:
        return tuple(map(self._add, given, chain(roles, repeat(self._captured))))

    def _add(self, given: Any, role: list[int]) -> Form:
        given = given._operand if type(given) is Lazy else given
        if type(given) is Composite:
            return given.function, given.count, self._add_all(given.operands, [role] * given.count)
        if isinstance(given, tuple) and (role is self._starts or is_zipped(given)):
            if not given:
                raise ValueError("an empty tuple cannot be out or init")
            return trees.kind(given), len(given), self._add_all(given, [role] * len(given))
        if hasattr(value := _adopted(given), "__len__"):
            role.append(len(self.values))
        self.values.append(value)
        return None

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(map(sum, self.chunks))

    @property
    def like(self) -> Any:
        """An empty array of the kind that the blocks of the result have."""
        metas = (value._meta for value in self.values if isinstance(value, da.Array))
        return next((meta for meta in metas if not isinstance(meta, np.ndarray)), np.empty(0))

    def dry_run(self, algorithm: Algorithm, options: tuple[Any, ...]) -> Call:
        """Plans the call for arrays of these shapes, and so raises what it would on one machine."""
        shapes = [_shape(self.values[at]) for at in self._inputs]
        for axis in range(-max(map(len, shapes), default=0), 0):
            lengths = [s[axis] for s in shapes if len(s) >= -axis and s[axis] != 1]
            if not all(map(math.isnan, lengths)):
                require_known(lengths, why="another input's are known")
        values = flattened([None, *nested(self.form, map(_phantom, self.values))])
        try:
            call = Request(algorithm, options, registry.HOST).dry_run(values)
        except ValueError as error:
            if str(error).startswith("init has shape"):
                require_known(*shapes, why="init must match them")
            raise
        # Reading the launches' numbers refuses an integer that does not fit its type.
        for launch in call.plan.launches():
            for read in filter(callable, launch.linked.scalars):
                read([*values, *call.plan.temporaries])
        return call

    def finest_chunks(self) -> Chunks:
        arrays = [self.values[at] for at in self._inputs]
        rank = max((len(_shape(array)) for array in arrays), default=0)
        return tuple(_finest(arrays, axis) for axis in range(-rank, 0))

    def line_up(self) -> None:
        """Cuts all the inputs as the finest Dask array is along each axis."""
        self.chunks = self.finest_chunks()
        if 0 in self.shape and not any(map(math.isnan, self.shape)):
            self.chunks = tuple((length,) for length in self.shape)
        self._cut(self._inputs, self.chunks)
        self._keep_captured_whole()

    def members(self, call: Call) -> list[tuple[int, list[int]]]:
        """For each member of an input of the `call`: its rank, and the positions of its arrays."""
        numbers = iter(range(len(self.values)))
        flat = flattened([None, *nested(self.form, numbers)])
        leaves = filter(None, trees.leaves(tuple(call.operands[: self._count])))
        return [
            (len(call.shape(x)), [flat[view.position] for view in call.views(x)]) for x in leaves
        ]

    def line_up_rows(self, members: list[tuple[int, list[int]]]) -> None:
        """Cuts those members alike along their first axes, and leaves their rows whole."""
        firsts = [_finest([self.values[at] for at in own], -rank) for rank, own in members]
        if len({len(sizes) for sizes in firsts}) > 1:
            require_known(*firsts, why="the inputs have different numbers of blocks")
        self.chunks = (max(firsts, key=len),)
        for rank, own in members:
            rows = [(sum(_finest([self.values[at] for at in own], k)),) for k in range(1 - rank, 0)]
            require_known(*rows, why="rows are selected whole")
            self._cut(own, (*self.chunks, *rows))
        self._keep_captured_whole()

    def _keep_captured_whole(self) -> None:
        for at in self._captured:
            self.values[at] = da.from_array(self.values[at], chunks=-1)

    def line_up_init(self, chunks: Chunks) -> None:
        if any(_shape(self.values[at]) for at in self._starts):
            require_known(*chunks, why="init must match them")
        self._cut(self._starts, chunks)

    def merge_axes(self, axes: Sequence[int]) -> None:
        """Makes these one axis in C order, the last. Dask moves the elements that this takes."""
        shape, kept = self.shape, [k for k in range(len(self.chunks)) if k not in axes]
        if not self._inputs:
            self.chunks = ((1,),)
            return
        if not kept and self._has_whole_rows():
            self._ravel_blocks()
            return
        require_known(shape, why="the result depends on the elements' order over several axes")
        self.chunks = tuple(tuple(filter(None, sizes)) or (0,) for sizes in self.chunks)
        self._cut(self._inputs, self.chunks)
        merged = (*(shape[k] for k in kept), math.prod(shape[k] for k in axes))
        for at in self._inputs:
            whole = da.broadcast_to(self.values[at], shape, self.chunks)
            self.values[at] = whole.transpose([*kept, *axes]).reshape(merged)
        self.chunks = self.values[self._inputs[0]].chunks

    def lengthen(self, axis: int, length: int) -> None:
        """Cuts an axis into blocks of this length, if all its blocks are shorter."""
        sizes = self.chunks[axis]
        if max(sizes) < length <= sum(sizes) and not math.isnan(sum(self.shape)):
            (longer,) = da.core.normalize_chunks(length, (sum(sizes),))
            self.chunks = (*self.chunks[:axis], longer, *self.chunks[axis + 1 :])
            self._cut(self._inputs, self.chunks)

    def declared(self, by_rows: bool = False) -> tuple[Declared, ...]:
        def spanned(shape: tuple[int, ...]) -> Index:
            axes = () if by_rows else range(-len(shape), 0)
            return tuple(k for k in axes if shape[k] != 1 or self.shape[k] == 1)

        arrays = ((at, self.values[at]) for at in self._inputs)
        return tuple(Declared(at, dtypes.checked(a.dtype), spanned(a.shape)) for at, a in arrays)

    def at(self, block: Index | None = None, line: Index | None = None) -> List:
        """The values of a task: with this block of each input, and that of `init` for this line.

        Where it needs neither, a number stands in, which tells the kernels the type.
        """
        values = list(self.values)
        for positions, index in ((self._inputs, block), (self._starts, line), (self._captured, ())):
            for at in positions:
                array = values[at]
                values[at] = _zero(array) if index is None else _reference(array, index)
        return List(*values)

    def _has_whole_rows(self) -> bool:
        """Whether each block is a stretch of C order, in every input that has dimensions."""
        shapes = {repr(self.values[at].shape) for at in self._inputs} - {"()"}
        return len(shapes) == 1 and all(len(sizes) == 1 for sizes in self.chunks[1:])

    def _ravel_blocks(self) -> None:
        width, others = math.prod(self.shape[1:]), range(1, len(self.chunks))
        self.chunks = (tuple(rows * width for rows in self.chunks[0]),)
        for at in (at for at in self._inputs if self.values[at].ndim):
            array = self.values[at]
            meta = np.empty_like(array._meta, shape=0)
            self.values[at] = array.map_blocks(
                np.ravel, drop_axis=others, chunks=self.chunks, meta=meta
            )

    def _cut(self, positions: Sequence[int], chunks: Chunks) -> None:
        for at in positions:
            self.values[at] = _cut(self.values[at], chunks)


def block_indices(chunks: Chunks) -> Iterator[Index]:
    return product(*(range(len(sizes)) for sizes in chunks))


def require_known(*shapes: Sequence[Any], why: str) -> None:
    if any(math.isnan(length) for shape in shapes for length in shape):
        raise ValueError(
            f"the Dask array's chunk sizes are unknown, and {why}; call .compute_chunk_sizes() on "
            f"it first"
        )


def _adopted(given: Any) -> Any:
    """A number, None, a range, a NumPy array or a Dask array."""
    if isinstance(given, da.Array):
        refuse_own_arithmetic(given._meta)
        return given
    value = adopted(given)
    value = to_host(value) if type(value) is Array else value
    return value[()] if type(value) is np.ndarray and not value.ndim else value


def _shape(array: Any) -> tuple[Any, ...]:
    return (len(array),) if type(array) is range else array.shape


def _zero(array: Any) -> Any:
    return np.zeros((), dtypes.checked(array.dtype))[()]


def _phantom(value: Any) -> Any:
    if not isinstance(value, da.Array):
        return value
    return np.broadcast_to(_zero(value), [_SOME if math.isnan(n) else n for n in value.shape])


def _finest(arrays: Values, axis: int) -> tuple[Any, ...]:
    spanning = [a for a in arrays if len(_shape(a)) >= -axis and _shape(a)[axis] != 1]
    cuts = [a.chunks[axis] if isinstance(a, da.Array) else (_shape(a)[axis],) for a in spanning]
    if len({len(sizes) for sizes in cuts}) > 1:
        require_known(*cuts, why="the inputs have different numbers of blocks")
    return max(cuts, key=len, default=(1,))


def _cut(array: Any, chunks: Chunks) -> da.Array:
    """As a Dask array with these chunks, on the axes along which it is not broadcast."""
    shape = _shape(array)
    own = tuple((1,) if shape[k] == 1 else chunks[k] for k in range(-len(shape), 0))
    if type(array) is range:
        start, step = (np.uint64(n % 2**64).view(np.int64) for n in (array.start, array.step))
        return da.arange(len(array), chunks=own, dtype=np.int64) * step + start
    if not isinstance(array, da.Array):
        return da.from_array(array, chunks=own)
    if array.size == 0 and not any(math.isnan(sum(sizes)) for sizes in own):
        # Dask leaves an empty array's chunks as they are.
        return da.from_array(np.empty_like(array._meta, shape=shape), chunks=own)
    changes = {k: sizes for k, sizes in enumerate(own) if not math.isnan(sum(sizes))}
    return array.rechunk(changes) if any(array.chunks[k] != own[k] for k in changes) else array


def _reference(array: da.Array, index: Index) -> TaskRef:
    counts = array.numblocks
    own = (index[k] if counts[k] > 1 else 0 for k in range(-len(counts), 0))
    return TaskRef((array.name, *own))
