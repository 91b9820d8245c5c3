"""What travels with each task, and how a worker makes calls with it."""

import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import cloudpickle
import numpy as np

from parallgo.base import dtypes, trees
from parallgo.base.dtypes import DType
from parallgo.base.trees import Tree
from parallgo.dask.launches import Recipe
from parallgo.device import registry
from parallgo.device.layout import Shape
from parallgo.device.protocol import HAS_ONE_CORE
from parallgo.device.registry import BackendName
from parallgo.dispatch.run import run
from parallgo.frontend.capture import Signature
from parallgo.ir.primitives import Order
from parallgo.lowering.linking import Values
from parallgo.memory import host_memory
from parallgo.planning.algorithm import Algorithm
from parallgo.planning.operands import Composite

# Dask can neither see nor spill the pool's idle blocks, so they get this share of its limit.
IDLE_SHARE = 1 / 16

# An array or a number, or a tuple of them that nests as the call's elements do.
Arrays: TypeAlias = Any
# How an operand nests: None, or a composite's function, count and operands' forms.
Form: TypeAlias = tuple[Signature, int, tuple["Form", ...]] | None

# Unpickled once in each process, since a function's signature finds its plans by identity.
pickled = lru_cache(maxsize=256)(cloudpickle.dumps)
unpickled = lru_cache(maxsize=256)(pickle.loads)


class Declared(NamedTuple):
    """An input array, as Dask describes it."""

    position: int
    dtype: DType
    # Counted from the end: the axes along which it is not broadcast.
    spanned: tuple[int, ...]


@dataclass(frozen=True)
class Job:
    """A task's `values` are the arrays and numbers in the call's operands, other than `out`."""

    backend: BackendName
    # The backend of an enclosing `use`.
    default: BackendName
    # Pickled: the call's algorithm, its options, and the forms of its operands.
    code: bytes = b""
    inputs: tuple[Declared, ...] = ()

    def plain(self, values: Values, out: Arrays = None) -> Any:
        """The call itself, on these values."""
        algorithm, options, _ = unpickled(self.code)
        return self.run(algorithm, options, values, out=out)

    def run(
        self,
        algorithm: Algorithm,
        options: tuple[Any, ...],
        values: Values,
        *more: Arrays,
        out: Arrays = None,
    ) -> Any:
        """Another algorithm, on the call's operands and then `more`."""
        own = nested(unpickled(self.code)[2], iter(values))
        return run(algorithm, options, [_operand(out), *own, *map(_operand, more)], self.backend)

    def typed(self, values: Values) -> Values:
        """Checks the types of a task's blocks against what Dask declared."""
        return self.changed(values, _of_declared_type)

    def checked(self, values: Values) -> tuple[Values, Shape]:
        """Checks their lengths too. Gives the task's values and their shape."""
        values = self.typed(values)
        shapes = [values[each.position].shape for each in self.inputs]
        lengths = {
            (axis, shape[axis])
            for each, shape in zip(self.inputs, shapes, strict=True)
            for axis in each.spanned
        }
        if len(lengths) > len(dict(lengths)):
            raise ValueError(
                f"the inputs' blocks have the shapes {', '.join(map(str, shapes))}, which do not "
                f"match; call .compute_chunk_sizes() on the inputs first"
            )
        return values, np.broadcast_shapes(*shapes)

    def changed(self, values: Values, change: Callable[[Any, Declared], Any]) -> Values:
        """With each input's block changed."""
        values = list(values)
        for each in self.inputs:
            values[each.position] = change(values[each.position], each)
        return values

    def sliced(self, values: Values, axis: int, part: slice) -> Values:
        """With a part of each input's block. `axis` counts from the end."""
        return self.changed(
            values, lambda block, each: along(block, axis, part) if axis in each.spanned else block
        )


@dataclass(frozen=True, kw_only=True)
class FoldJob(Job):
    order: Order
    types: Tree[DType]
    # The axes that it runs along, counted from the end. In a fixed order there is only one.
    axes: Shape
    # For argmin and argmax: how an element's index rises along each axis.
    steps: Shape = ()
    exclusive: bool = False
    reverse: bool = False
    is_short: bool = False

    @property
    def recipe(self) -> Recipe:
        algorithm, options, _ = unpickled(self.code)
        return Recipe(algorithm, options, self.is_short)

    def indices(self, first: int | None = None) -> list[Any]:
        """The extra operand of argmin and argmax: from a block's `first` index, or a stand-in."""
        if not self.steps:
            return []
        return [np.int64(0) if first is None else range(first, first + 1)]


def nested(forms: Sequence[Form], values: Iterator[Any]) -> Values:
    """The operands of these forms."""
    return [Composite(*f[:2], nested(f[2], values)) if f else next(values) for f in forms]


def _operand(arrays: Arrays) -> Any:
    if isinstance(arrays, tuple):
        return Composite(trees.kind(arrays), len(arrays), [*map(_operand, arrays)])
    return arrays


def along(array: Any, axis: int, part: slice | int | None) -> Any:
    """Indexes one axis, which is counted from the end."""
    return array[(..., part, *[slice(None)] * (-1 - axis))]


def _of_declared_type(block: Any, declared: Declared) -> Any:
    block = block if hasattr(block, "dtype") else np.asarray(block, declared.dtype)
    if dtypes.checked(block.dtype) == declared.dtype:
        return block
    if block.size:
        raise TypeError(
            f"the Dask array says that it is {declared.dtype}, but has a block of {block.dtype}; "
            f"give the right dtype or meta where it is made"
        )
    return block.astype(declared.dtype)


def whole_block(job: Job, values: Values) -> Arrays:
    """The task of a block that needs no other."""
    return job.plain(job.checked(values)[0])


def perform(job: Job, task: Callable[..., Any], *arguments: Sequence[Any]) -> Any:
    _bound_idle_memory()
    with _one_core(), registry.use(job.default) if job.default else nullcontext():
        return task(job, *arguments)


@contextmanager
def _one_core() -> Iterator[None]:
    """Keeps calls on one thread, since Dask already runs a task for each core."""
    token = HAS_ONE_CORE.set(True)
    try:
        yield
    finally:
        HAS_ONE_CORE.reset(token)


def _bound_idle_memory() -> None:
    # Dask's own schedulers have no workers.
    with suppress(KeyError, ValueError):
        limit = sys.modules["distributed"].get_worker().memory_manager.memory_limit
        if limit and (share := int(limit * IDLE_SHARE)) < host_memory.POOL.cache_limit:
            host_memory.POOL.cache_limit = share
