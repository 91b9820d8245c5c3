"""A bitonic sort of tags in vectors. It is the same for every kernel.

bitonic(tags, count, index_bits)   sorts words of `prefix << 32 | index`, whose two parts together
                                   fit 32 bits. It reads and writes them in whole blocks.

Every comparator points the same way, so blocks past the end need not exist.
"""

from llvmlite import ir

from parallgo.ir.kernel import Kernel
from parallgo.ir.primitives import Sort
from parallgo_cpu.memory import I1, I32, I64, Value, numbered
from parallgo_cpu.routine import Routine, routine
from parallgo_cpu.sorting.driver import MOST_BITONIC

# A block stays in registers. It is held transposed, so most comparators join two of those.
SIDE = 8
BLOCK = SIDE * SIDE
_TRANSPOSED = [k % SIDE * SIDE + k // SIDE for k in range(BLOCK)]
_NARROW = ir.VectorType(I32, BLOCK)


def generate() -> str:
    module = ir.Module()
    with routine(module, Kernel(Sort(()), (), ()), "bitonic", 2) as r:
        _sort(r, r.record, *r.args)
    return str(module)


def _sort(r: Routine, tags: Value, count: Value, index_bits: Value) -> None:
    builder, blocks = r.builder, r.reserve(_NARROW, MOST_BITONIC // BLOCK)
    stop = builder.udiv(r.plus(count, BLOCK - 1), I64(BLOCK))
    shift = builder.trunc(index_bits, I32)

    def at(number: Value) -> Value:
        return builder.gep(blocks, [number])

    with r.each(I64(0), stop) as number:
        block = _narrowed(r, tags, number, count, shift)
        for level in range(1, BLOCK.bit_length()):
            block = _finished(r, _exchanged(r, block, (1 << level) - 1), 1 << level - 1)
        builder.store(block, at(number))
    run = r.variable(I64(1))
    with r.while_below(run, stop):
        mirror = r.plus(builder.shl(run.value, I64(1)), -1)
        _exchange_blocks(r, blocks, stop, run.value, mirror, range(BLOCK)[::-1])
        gap = r.variable(builder.lshr(run.value, I64(1)))
        with r.loop(lambda: r.nonzero(gap.value)):
            _exchange_blocks(r, blocks, stop, gap.value, gap.value, range(BLOCK))
            gap.set(builder.lshr(gap.value, I64(1)))
        with r.each(I64(0), stop) as number:
            builder.store(_finished(r, builder.load(at(number)), BLOCK), at(number))
        run.set(builder.shl(run.value, I64(1)))
    with r.each(I64(0), stop) as number:
        _widen(r, r.shuffle(builder.load(at(number)), _TRANSPOSED), tags, number, shift)


def _ordered(r: Routine, x: Value, y: Value) -> list[Value]:
    return [r.intrinsic(f"llvm.{name}.v{BLOCK}i32", _NARROW, x, y) for name in ("umin", "umax")]


def _exchanged(r: Routine, block: Value, flipped: int) -> Value:
    """Orders each pair of a block's places that differ in the bits `flipped`."""
    partners = [_TRANSPOSED[place ^ flipped] for place in _TRANSPOSED]
    is_first = ir.VectorType(I1, BLOCK)([place < place ^ flipped for place in _TRANSPOSED])
    return r.builder.select(is_first, *_ordered(r, block, r.shuffle(block, partners)))


def _finished(r: Routine, block: Value, length: int) -> Value:
    """Sorts each bitonic sequence of this length."""
    while length := length // 2:
        block = _exchanged(r, block, length)
    return block


def _exchange_blocks(
    r: Routine, blocks: Value, stop: Value, bit: Value, flipped: Value, lanes: range
) -> None:
    """Orders each block whose number has `bit` with an earlier one, whose lanes it meets so."""
    builder, number = r.builder, r.variable(bit)
    with r.while_below(number, stop):
        low, high = (
            builder.gep(blocks, [k]) for k in (builder.xor(number.value, flipped), number.value)
        )
        least, greatest = _ordered(r, builder.load(low), r.shuffle(builder.load(high), lanes))
        builder.store(least, low)
        builder.store(r.shuffle(greatest, lanes), high)
        number.set(builder.or_(r.plus(number.value, 1), bit))


def _narrowed(r: Routine, tags: Value, number: Value, count: Value, shift: Value) -> Value:
    """A block of tags in 32 bits, and in any order. Those past the end are the greatest."""
    builder, halves = r.builder, ir.VectorType(I32, 2 * BLOCK)
    words = builder.load(r.pointer(tags, halves, number), align=1)
    indices, prefixes = (r.shuffle(words, range(half, 2 * BLOCK, 2)) for half in (0, 1))
    block = builder.or_(builder.shl(prefixes, r.splat(shift, BLOCK)), indices)
    left = builder.sub(count, builder.mul(number, I64(BLOCK)))
    return builder.select(r.below(numbered(I32, BLOCK), left), block, _NARROW([-1] * BLOCK))


def _widen(r: Routine, block: Value, tags: Value, number: Value, shift: Value) -> None:
    builder, shifts = r.builder, r.splat(shift, BLOCK)
    prefixes = builder.lshr(block, shifts)
    indices = builder.xor(block, builder.shl(prefixes, shifts))
    words = r.shuffle(indices, [k // 2 + k % 2 * BLOCK for k in range(2 * BLOCK)], prefixes)
    builder.store(words, r.pointer(tags, words.type, number), 1)
