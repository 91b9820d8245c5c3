"""`out=`: its casts, its overlap with the inputs, and that a refused call leaves it alone."""

import numpy as np
import pytest

import parallgo as pg
import reference
from conftest import spare_a_slow_compiler
from reference import assert_same_bits, random_array

N = 300_000
PLACES = {
    "same": np.s_[N : 2 * N],
    "one later": np.s_[N + 1 : 2 * N + 1],
    "one earlier": np.s_[N - 1 : 2 * N - 1],
    "last element only": np.s_[2 * N - 1 : 3 * N - 1],
    "reversed": np.s_[2 * N - 1 : N - 1 : -1],
}
CALLS = {
    "saxpy": (lambda x, out: pg.saxpy(0.1, x, x, out=out), lambda x: 0.1 * x + x),
    "scan": (lambda x, out: pg.scan(x, out=out), reference.prefix_sum),
    "exclusive": (
        lambda x, out: pg.scan(x, exclusive=True, out=out),
        lambda x: np.pad(reference.prefix_sum(x)[:-1], (1, 0)),
    ),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("name", CALLS)
def test_overlap_is_as_if_the_input_were_copied(backend, rng, name, place):
    (call, expected), whole = CALLS[name], random_array(rng, 3 * N, "f4")
    resident, host = pg.to_device(whole, backend), whole.copy()
    whole[PLACES[place]] = expected(whole[N : 2 * N])
    with pg.use(backend):
        for memory in (resident, host):
            call(memory[N : 2 * N], memory[PLACES[place]])
            assert_same_bits(memory, whole)


def test_an_exclusive_scan_of_rows_onto_later_rows(backend, rng):
    whole = rng.integers(0, 99, (9, 20))
    resident = pg.to_device(whole, backend)
    pg.scan(resident[:5], axis=1, exclusive=True, out=resident[4:])
    assert_same_bits(resident[4:], whole[:5].cumsum(1) - whole[:5])


def test_a_total_into_its_own_input(backend, rng):
    x = random_array(rng, N, "f4")
    resident = pg.to_device(x, backend)
    first = resident[0, ...]
    assert pg.reduce(resident, out=first) is first
    assert_same_bits(first, reference.tree(x, np.add)[0])


def test_a_wider_result_over_its_input():
    memory = np.arange(2 * N, dtype="i4")
    pg.scan(memory[:N], out=memory.view("i8"))
    assert_same_bits(memory.view("i8"), np.arange(N).cumsum())


def test_out_casts_the_result_and_not_the_work(backend, rng):
    x = random_array(rng, 5000, "f4")
    for out in (np.empty(5000, "f8"), np.empty(5000, ">f4"), np.empty(10_000, "f4")[::2]):
        assert pg.scan(x, out=out, backend=backend) is out
        assert_same_bits(out, reference.prefix_sum(x).astype(out.dtype))


def test_host_and_device_arrays_mix(backend, rng):
    x, y = random_array(rng, (2, 5000), "f4")
    on_device, on_host = pg.empty(5000, "f4", backend=backend), np.empty(5000, "f4")
    assert pg.saxpy(0.1, x, y, out=on_device) is on_device
    assert pg.saxpy(0.1, on_device, y, out=on_host) is on_host
    assert_same_bits(on_host, 0.1 * (0.1 * x + y) + y)
    assert type(pg.saxpy(0.1, x, on_device)) is pg.Array


def test_host_inputs_are_read_before_the_call_returns(backend):
    for x in (np.empty(2**22, "f4"), pg.empty_pinned(2**22, "f4", backend=backend)):
        out = pg.empty(len(x), "f4", backend=backend)
        x[:] = 1
        pg.saxpy(0.5, x, x, out=out)
        x[-1000:] = 7
        assert (np.asarray(out) == 1.5).all()


def test_a_refused_call_leaves_out_as_it_was(backend):
    x, out = np.ones(4, "i1"), pg.full(4, 9, "i1", backend=backend)
    for error, cause, call in [
        (ValueError, "shape", lambda: pg.scan(x[:3], out=out)),
        (TypeError, "same_kind", lambda: pg.saxpy(0.5, x, x, out=out)),
        (OverflowError, "1000", lambda: pg.saxpy(1000, x, x, out=out)),
        (OverflowError, "1000", lambda: pg.scan(x, "max", init=1000, exclusive=True, out=out)),
        (pg.OperatorError, "list", lambda: pg.transform(lambda v: [v], x, out=out)),
    ]:
        with pytest.raises(error, match=cause):
            call()
    assert_same_bits(out, np.full(4, 9, "i1"))


def test_what_cannot_be_written():
    x = np.ones(4)
    pg.scan(x, out=x.copy())
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        pg.scan(np.ones(4), out=x)
    with pytest.raises(ValueError, match="broadcast view"):
        pg.scan(x, out=np.lib.stride_tricks.as_strided(np.ones(1), (4,), (0,)))
    with pytest.raises(TypeError, match="out must be an array, not list"):
        pg.scan(x, out=[0.0] * 4)


def test_one_column_into_its_neighbour_needs_no_copy(backend, rng):
    table = random_array(rng, (2000, 100), "f4")
    resident, pool = pg.to_device(table, backend), pg.pool(backend)
    pool.limit = pool.stats().in_use + table.nbytes // 100
    try:
        pg.scan(resident[:, 0], out=resident[:, 1])
    finally:
        pool.limit = None
    table[:, 1] = reference.prefix_sum(table[:, 0])
    assert_same_bits(resident, table)


def test_an_out_whose_elements_overlap_or_that_is_an_empty_tuple():
    windows = np.lib.stride_tricks.sliding_window_view(np.ones(5), 2, writeable=True)
    with pytest.raises(ValueError, match="share memory"):
        pg.scan(np.ones((4, 2)), axis=0, out=windows)
    with pytest.raises(ValueError, match="empty tuple"):
        pg.scan(np.ones(4), out=())


PAIRS = {
    "transform": lambda x, out: pg.transform(lambda v: (v, -v), x, out=out),
    "scan": lambda x, out: pg.scan((x, x), out=out),
    "copy_if": lambda x, out: pg.copy_if((x, x), bool, out=out),
    "reduce_by_key": lambda x, out: pg.reduce_by_key(x, x, out=out),
    "fill": lambda x, out: pg.fill(out, (1, 2)),
}


@pytest.mark.parametrize("name", PAIRS)
def test_arrays_of_out_that_overlap_are_refused(backend, name):
    spare_a_slow_compiler(backend, name != "transform")
    x, host = np.arange(100), np.full(200, 9)
    with pg.use(backend):
        for o in (host, pg.to_device(host)):
            # The plan is then known, and only the addresses differ.
            PAIRS[name](x, (o[:100], o[100:]))
            pg.fill(o, 9)
            for out in ((o[:100], o[1:101]), (o[99:199], o[:100])):
                with pytest.raises(ValueError, match="overlap each other"):
                    PAIRS[name](x, out)
            assert (np.asarray(o) == 9).all()


def test_overlap_is_refused_before_a_stream_starts(backend):
    o = np.zeros(2**23 + 1, int)
    with pg.use(backend), pytest.raises(ValueError, match="overlap each other"):
        PAIRS["transform"](np.broadcast_to(1, 2**23), (o[:-1], o[1:]))
    assert not o.any()


def test_arrays_of_out_may_interleave():
    table, z, o = np.zeros((4, 6)), np.zeros(4, complex), np.zeros(16)
    for out in (
        (table[:, 0], table[:, 1]),
        (table[:, :3], table[:, 3:]),
        (table[::2, ::2], table[1::2, 1::2]),
        (z.real, z.imag),
        (o[::2], o[::-2]),
        (o[0:11:5], o[1:8:3]),
    ):
        pg.fill(out, (1, 2))
        assert (out[0] == 1).all() and (out[1] == 2).all()
    for out in ((table[:, :4], table[:, 2:]), (o[0:11:5], o[2:9:3]), (z, z.imag)):
        with pytest.raises(ValueError, match="x has arrays that overlap"):
            pg.fill(out, (1, 2))


def test_an_unsigned_out_takes_a_sum_of_bools(quick_backend):
    keys, flags, out = np.int8([1, 1, 2]), np.array([True, True, False]), np.zeros(3, "u4")
    assert pg.reduce(flags, out=np.zeros((), "u1")) == 2
    assert pg.scan(flags, out=out).tolist() == [1, 2, 2]
    assert pg.scan_by_key(keys, flags, out=out).tolist() == [1, 2, 0]
    assert pg.reduce_by_key(keys, flags, out=(keys.copy(), out))[1].tolist() == [2, 0]
    for values, init in ((keys, None), (flags, -1)):
        with pytest.raises(TypeError, match="same_kind"):
            pg.scan_by_key(keys, values, init=init, out=out)


def test_pythons_integers_must_fit_out():
    out = np.zeros(2, np.int8)
    for call in (
        lambda: pg.copy(300, out=out),
        lambda: pg.transform(lambda v: int(v) * 3, [1, 100], out=out),
        lambda: pg.transform(lambda v: (v, 300), [1, 2], out=(np.zeros(2), out)),
        lambda: pg.fill(out, range(127, 129)),
    ):
        with pytest.raises(OverflowError, match="int8"):
            call()
    assert pg.transform(lambda v: int(v) * 3, [1, 42], out=out).tolist() == [3, 126]
    # NumPy's own wrap.
    assert pg.transform(lambda v: v * 3, [1, 100], out=out).tolist() == [3, 44]


@pytest.mark.parametrize(
    ("call", "longest"),
    [
        (lambda x: pg.argsort(x, out=np.empty(len(x), "i1"))[-1], 128),
        (lambda x: pg.argmax(x, out=np.empty((), "i1")), 128),
        (lambda x: pg.upper_bound(x, [999], out=np.empty(1, "i1"))[0], 127),
        (lambda x: pg.histogram(x, 1, out=(np.empty(1, "i1"), np.empty(2)))[0][0], 127),
        (lambda x: pg.run_length_encode(x * 0, out=(x, x.astype("i1")))[1][0], 127),
    ],
)
def test_out_must_hold_any_index_or_count(call, longest):
    assert call(np.arange(longest)) == 127
    with pytest.raises(OverflowError, match="out is int8, which cannot hold"):
        call(np.arange(longest + 1))
