"""How a planner finds the element of some rank in each line, or the first k, without a full sort.

Both rest on the `Select` primitive, and see an element only as the words of its radix key.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from parallgo.algorithms import ordering
from parallgo.algorithms.lines import Lines
from parallgo.algorithms.rows import columns, per_row
from parallgo.algorithms.select import counter, packed
from parallgo.algorithms.sorting import Sortable, sort_arrays
from parallgo.base import trees
from parallgo.base.dtypes import INT64, UINT64
from parallgo.device.layout import View, dense_strides
from parallgo.frontend.elements import from_nodes
from parallgo.ir import graph
from parallgo.ir.graph import INDEX, IS_LAST, LENGTH, TRUE, Node, Nodes, select
from parallgo.ir.kernel import Extent, flat
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Reduce, Scan, Select
from parallgo.lowering.expression import Input, Source, element_of, moved_to, sources
from parallgo.lowering.spec import KernelSpec, Place, map_spec
from parallgo.planning.call import Call

# A line is sorted whole if it has at most this many elements, or so many for each that is wanted.
LONGEST_SORTED, SORTED_PER_WANTED = 8, 4
# So few elements in all are sorted in as few launches as one select takes.
MOST_SORTED = 1 << 11
# A line is first pruned by blocks if it has this many elements for each that is wanted.
PRUNED_PER_WANTED = 32
# A GPU sorts this many elements in fewer launches than it takes to select and then sort. It does so
# for what pruning leaves, if that is at most this share of the line, which bounds the scratch.
LEAST_SORTED_ON_GPU, SORTED_SHARE = 1 << 16, 50

# A temporary for each word of some keys.
Room: TypeAlias = tuple[Source, ...]


class Keys(NamedTuple):
    """The keys of the `lines` of `x`: unsigned `words`, whose lexicographic order is the sort's."""

    x: Input
    words: Nodes
    lines: Lines
    # If they are only some of the keys: each one's place in its whole line.
    places: Source | None = None
    # Whether they are in temporaries, which no other thread can write.
    are_private: bool = False

    @property
    def extent(self) -> Extent:
        return self.lines.extent

    def reads(self, call: Call) -> list[View]:
        return self.lines.of_elements(call.views((self.x, self.places)))

    def place(self, call: Call) -> Node:
        """That of the element at the launch's index."""
        if self.places:
            return self.places.node()
        index = INDEX.cast(counter(self.extent.size))
        if self.extent.rows != 1:
            index = index.apply(Op.REM, call.number(self.extent.length).integer().cast(index.dtype))
        return index.cast(counter(self.extent.length))


class Found(NamedTuple):
    """For each line, the words of one element and its index among all."""

    words: tuple[Source, ...]
    at: Source


def keys_along(x: Input, lines: Lines, reverse: bool = False) -> Keys:
    """Neighbouring radix keys share a word while they fit."""
    groups: list[list[Node]] = [[]]
    for number in trees.leaves(element_of(x)):
        for key in ordering.radix_keys(number, reverse):
            if _size([*groups[-1], key]) > UINT64.itemsize:
                groups.append([])
            groups[-1].append(key)
    return Keys(x, tuple(map(_joined, groups)), lines)


def _size(keys: Sequence[Node]) -> int:
    return sum(key.dtype.itemsize for key in keys)


def _joined(keys: Sequence[Node]) -> Node:
    dtype = np.dtype(f"u{1 << (_size(keys) - 1).bit_length()}")
    word = keys[0].cast(dtype)
    for key in keys[1:]:
        word = word << 8 * key.dtype.itemsize | key.cast(dtype)
    return word


def _is_sorted_whole(extent: Extent, wanted: int) -> bool:
    """Whether sorting the lines is the quicker way to so many elements of each."""
    longest = max(LONGEST_SORTED, SORTED_PER_WANTED * wanted)
    return extent.length <= longest or extent.size <= MOST_SORTED


def find(call: Call, keys: Keys, rank: Node, place: View | None = None) -> Found:
    """The element at `rank` in each sorted line. Its place in its line is written to `place`.

    Each word takes one select, among the elements that tie with it in the earlier words.
    """
    extent, is_tied = keys.extent, TRUE
    words: list[Source] = []
    ranks: list[Source] = []
    for number, word in enumerate(keys.words, 1):
        primitive = Select((word, is_tied, INDEX, rank))
        key, _, index, among_equals = primitive.params()
        results = [key, index, among_equals]
        found, at, in_ties = (call.temporary((extent.rows,), each.dtype) for each in results)
        writes = call.views((found, at, in_ties))
        if place and number == len(keys.words):
            results.append(index - INDEX * LENGTH)
            writes.append(place)
        reads = keys.reads(call) + _along(call, words + ranks, extent)
        call.launch(KernelSpec(primitive, from_nodes(results)), extent, reads, writes)
        is_tied &= word.eq(found.node())
        words, ranks, rank = [*words, found], [in_ties], in_ties.node()
    return Found(tuple(words), at)


def _along(call: Call, of_lines: Sequence[Source], extent: Extent) -> list[View]:
    return per_row(call.views((*of_lines,)), (extent.length,))


def first_places(call: Call, keys: Keys, k: int) -> Source:
    """A row for each line, which starts with the places of its first `k` elements in order."""
    rows, length = keys.extent[:2]
    if not _is_sorted_whole(keys.extent, k) and length >= PRUNED_PER_WANTED * k:
        keys = _pruned(call, keys, k)
    is_middling = rows == 1 and LEAST_SORTED_ON_GPU < keys.extent.length <= length // SORTED_SHARE
    saves_launches = is_middling and call.runtime.device.kind == "gpu"
    if not (saves_launches or _is_sorted_whole(keys.extent, k)):
        keys = _first(call, keys, k)
    elif not keys.are_private:
        nodes = (*keys.words, keys.place(call))
        keys = _stored(call, _room(call, keys, length), length, nodes, keys.reads(call))
    assert keys.places
    arrays = (*sources(keys.x), keys.places)
    sort_arrays(call, [*map(Sortable, arrays, call.views(arrays))], len(keys.words))
    return keys.places


def _room(call: Call, keys: Keys, length: int) -> Room:
    return tuple(call.temporary((keys.extent.rows, length), word.dtype) for word in keys.words)


def _held(call: Call, room: Room, length: int, place: Node | None = None) -> Keys:
    """Keys that lie densely at the start of the room, with their places if they have any."""
    shape = (call.shape(room)[0], length)
    # From here on, launches see the room in this shape.
    for view in call.views(room):
        call.readable(view._replace(shape=shape, strides=dense_strides(shape, view.dtype)))
    places = call.temporary(shape, place.dtype) if place else None
    return Keys(room, tuple(a.node() for a in room), Lines(shape, [0], [1], []), places, True)


def _stored(call: Call, room: Room, length: int, nodes: Nodes, reads: list[View]) -> Keys:
    """`nodes` are a key's words, and then its place."""
    held = _held(call, room, length, nodes[-1])
    call.launch(map_spec(from_nodes(nodes)), flat(held.extent.size), reads, held.reads(call))
    return held


def _first(call: Call, keys: Keys, k: int) -> Keys:
    """The first `k` of each sorted line, in the order of their places.

    Each line has exactly `k` elements up to its kth, so one compaction of all lines makes rows.
    """
    extent, place = keys.extent, keys.place(call)
    last = find(call, keys, call.number(k - 1).integer())
    bound = [each.node() for each in (*last.words, last.at)]
    kept, dtype = ~_precedes(bound, (*keys.words, INDEX)), counter(extent.size)
    left, right = graph.params([dtype] * 2)
    target = packed(count := left.cast(INT64), kept)
    if not keys.are_private:
        # If another thread writes the input meanwhile, there may be more than that.
        has_room = (count > 0) & (count <= call.number(extent.rows * k).integer())
        target = Place(count - 1, kept & has_room)
    moved = (*keys.words, place)
    places = (*[target] * len(moved), Place(INDEX, IS_LAST))
    spec = KernelSpec(
        Scan((kept.cast(dtype),), (left + right,)), from_nodes((*moved, count)), places
    )
    first = _held(call, _room(call, keys, k), k, place)
    writes = [view.window(0, view.size) for view in first.reads(call)]
    reads = keys.reads(call) + _along(call, (*last.words, last.at), extent)
    call.launch(spec, flat(extent.size), reads, writes + call.views(call.temporary((), INT64)))
    return first


def _precedes(a: Sequence[Node], b: Sequence[Node]) -> Node:
    result = a[-1] < b[-1]
    for x, y in zip(a[-2::-1], b[-2::-1], strict=True):
        result = (x < y) | x.eq(y) & result
    return result


def _pruned(call: Call, keys: Keys, k: int) -> Keys:
    """Only the `k` blocks whose least keys come first, and the rest of the line after the last.

    Any other element has `k` of those least keys before it. This is Dr. Top-k's pruning by
    delegates (Gaihre et al.), and reads the input once whatever it holds.
    """
    rows, length = keys.extent[:2]
    # About the square root makes the blocks as many as the elements that are kept.
    log_block = (length // k).bit_length() // 2
    blocks = length >> log_block
    kept = length - ((blocks - k) << log_block)
    # The keys that are kept take the place of the least ones.
    room = _room(call, keys, max(blocks, kept))
    _least_of_blocks(call, keys, 1 << log_block, least := _held(call, room, blocks))
    chosen = _first(call, least, k).places
    assert chosen
    leading, at, reads = indices_of_lines(call, keys.lines, kept)
    shift, count = (call.number(number).integer() for number in (log_block, k))
    line = call.indices(rows)
    reads += per_row(call.views(line), (kept,))
    number = at >> shift
    block = chosen.at(line.node(), graph.least(number, count - 1)).node.cast(INT64)
    skipped = select(number < count, block, call.number(blocks).integer()) - number
    place = at + (skipped << shift)
    words = moved_to(indices_at(call, keys.lines, leading, place), keys.words, sources(keys.x))
    return _stored(call, room, kept, (*words, place.cast(counter(length))), reads)


def _least_of_blocks(call: Call, keys: Keys, size: int, result: Keys) -> None:
    types, reads = [word.dtype for word in keys.words], keys.reads(call)
    left, right = graph.params(types), graph.params(types, len(types))
    least = graph.either(_precedes(left, right), left, right)
    spec = KernelSpec(Reduce(keys.words, least), from_nodes(left))
    rows, blocks = result.extent[:2]
    if rows != 1:
        reads = [view.sliced(len(keys.lines.rows), 0, blocks * size) for view in reads]
    call.launch(spec, Extent(rows * blocks, size, 1), reads, result.reads(call))


def indices_of_lines(call: Call, lines: Lines, count: int) -> tuple[Nodes, Node, list[View]]:
    """In a launch with `count` elements for each line: the line's indices, the element's number
    in it, and the views to read."""
    if lines.extent.rows == 1:
        return (INDEX.like(0),) * len(lines.rows), INDEX, []
    nodes, views = columns(call, (), (*(lines.shape[axis] for axis in lines.rows), count))
    return nodes[:-1], nodes[-1], views


def indices_at(call: Call, lines: Lines, of_line: Nodes, place: Node) -> Nodes:
    """The index along each axis of the element at this place in a line."""
    indices = dict(zip(lines.rows, of_line, strict=True))
    for axis in reversed(lines.along[1:]):
        length = call.number(lines.shape[axis]).integer()
        indices[axis], place = place.apply(Op.REM, length), place / length
    indices[lines.along[0]] = place
    return tuple(indices[axis] for axis in range(len(lines.shape)))
