"""Arrays as users hold them give the result of a clean one, or an error that names the cause."""

import array
import enum
from datetime import date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest

import parallgo as pg
import reference
from parallgo.device import inputs
from reference import assert_same_bits, random_array


def unaligned(x):
    view = np.empty(x.nbytes + 1, "u1")[1:].view(x.dtype)
    view[:] = x
    return view


def read_only(x):
    x.flags.writeable = False
    return x


class OnlyDlpack:
    def __init__(self, x):
        self.__dlpack__, self.__dlpack_device__ = x.__dlpack__, x.__dlpack_device__


class Metres(np.ndarray):
    def __array_ufunc__(self, *arguments, **keywords):
        return NotImplemented


# Since 2.5, NumPy raises by itself.
TOO_LATE = "2500-01-01|converting between datetime64 units"
TOKYO = timezone(timedelta(hours=9))
HOLDERS = {
    "list": np.ndarray.tolist,
    "tuple": lambda x: tuple(x.tolist()),
    "array.array": lambda x: array.array("d", x),
    "memoryview": memoryview,
    "series": pd.Series,
    "nullable series": lambda x: pd.Series(x, dtype="Float64"),
    "frame": lambda x: pd.DataFrame(x.reshape(-1, 4)),
    "nullable frame": lambda x: pd.DataFrame(x.reshape(-1, 4), dtype="Float64"),
    "odd labels": lambda x: pd.Series(x, index=["columns", *map(str, range(1, len(x)))]),
    "big-endian": lambda x: x.astype(">f8"),
    "unaligned": unaligned,
    "read-only": read_only,
    "strided": lambda x: np.repeat(x, 3)[::3],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "field": lambda x: np.rec.fromarrays([x > 0, x])["f1"],
    "fortran": lambda x: np.asfortranarray(x.reshape(-1, 4)),
    "dlpack": OnlyDlpack,
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_host_inputs(backend, rng, holder):
    x = random_array(rng, 5000, "f8")
    held = HOLDERS[holder](x.copy())
    assert_same_bits(pg.reduce(held, backend=backend), reference.tree(x, np.add)[0])
    result = pg.scan(held, backend=backend)
    assert type(result) is np.ndarray
    assert_same_bits(result, reference.prefix_sum(x))
    assert_same_bits(pg.to_host(pg.to_device(held, backend)).ravel(), x)


def test_memory_maps(backend, rng, tmp_path):
    x = random_array(rng, 5000, "f8")
    x.tofile(tmp_path / "x")
    out = np.memmap(tmp_path / "out", "f8", "w+", shape=x.shape)
    assert pg.scan(np.memmap(tmp_path / "x", "f8", "r"), out=out, backend=backend) is out
    out.flush()
    assert_same_bits(np.fromfile(tmp_path / "out"), reference.prefix_sum(x))


def test_scalars_and_broadcast_views(backend):
    assert pg.reduce(np.broadcast_to(2.0, (300, 500)), backend=backend) == 300_000
    assert_same_bits(pg.scan(np.array(2.0), backend=backend), [2.0])
    assert pg.reduce(enum.IntEnum("Count", "ONE TWO").TWO, backend=backend) == 2


@pytest.mark.slow_on_pocl
def test_views_of_device_arrays(backend, rng):
    x = random_array(rng, (40, 30, 20), "f8")
    resident = pg.to_device(x, backend)
    for index in (np.s_[1:], np.s_[::-1, ::-1, ::-1], np.s_[3, 2:, ::3], np.s_[..., 5]):
        assert_same_bits(pg.scan(resident[index]), reference.prefix_sum(x[index].ravel()))


@pytest.mark.parametrize(
    ("bad", "error", "cause"),
    [
        (np.ma.array([1, 2], mask=[0, 1]), TypeError, "masked"),
        ([np.ma.array([1, 2], mask=[0, 1])], TypeError, "masked"),
        ([[np.ma.array([1, 2], mask=[0, 1])]], TypeError, "masked"),
        ([pd.Series([1, None], dtype="Int64")], ValueError, "missing values"),
        ([1, None], TypeError, "objects"),
        ([1, pd.NA], TypeError, "objects"),
        ({1, 2}, TypeError, "objects"),
        (iter([1]), TypeError, "objects"),
        ("12", TypeError, "strings"),
        (np.ones(2, np.longdouble), TypeError, "long double"),
        (np.zeros(2, "i4,f4"), TypeError, "structured"),
        ([[1], [1, 2]], ValueError, "inhomogeneous"),
        (pd.Series([1, None], dtype="Int64"), ValueError, "missing values"),
        ({"a": [1], "b": [2]}, TypeError, "dict of columns"),
        ({"a": [1], "b": [2]}.values(), TypeError, "of columns"),
        ([b"1", b"2"], TypeError, "strings"),
        (np.ones(2).view(Metres), TypeError, "Metres has ufuncs of its own"),
        ([np.ones(2).view(Metres)], TypeError, "Metres has ufuncs of its own"),
        ([datetime(2026, 1, 1), datetime(2026, 1, 1, tzinfo=TOKYO)], TypeError, "zone"),
        ([np.datetime64(1, "s"), np.timedelta64(1, "s")], TypeError, "one array cannot hold"),
        ([1, timedelta(1)], TypeError, "objects"),
        ([date(2500, 1, 1), pd.Timestamp(1)], OverflowError, TOO_LATE),
        ([[np.datetime64("2500-01-01")], [np.datetime64(1, "ns")]], OverflowError, TOO_LATE),
        (timedelta.max, OverflowError, "does not fit"),
        (None, TypeError, "None|objects"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refused_inputs(backend, bad, error, cause):
    for call in (pg.reduce, pg.to_device):
        with pytest.raises(error, match=cause):
            call(bad, backend=backend)


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview, lambda b: memoryview(b).cast("c")])
def test_bytes_are_uint8(kind):
    text, numbers = kind(b"a\0\xff\0"), np.array([97, 0, 255, 0], "u1")
    assert_same_bits(pg.copy(text), numbers)
    assert_same_bits(pg.to_device(text, "cpu"), numbers)
    assert_same_bits(pg.copy((text, text))[1], numbers)
    assert pg.histogram(text, 2)[0].tolist() == [3, 1]
    assert pg.reduce(kind(b"1")[:0]) == 0


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        (date(2500, 1, 2), np.datetime64("2500-01-02")),
        (datetime(2026, 1, 1, 9, 0, 0, 1), np.datetime64("2026-01-01T09:00:00.000001")),
        (datetime(2026, 1, 1, 9, tzinfo=TOKYO), np.datetime64("2026-01-01", "us")),
        (datetime.min.replace(tzinfo=TOKYO), np.datetime64("0000-12-31T15", "us")),
        (pd.Timestamp(1, tz=TOKYO), np.datetime64(1, "ns")),
        (pd.NaT, np.datetime64("NaT", "D")),
        (timedelta(days=-1, microseconds=1), np.timedelta64(1 - 86_400 * 10**6, "us")),
        (pd.Timedelta(1), np.timedelta64(1, "ns")),
    ],
    ids=str,
)
def test_pythons_times_are_numpys(time, expected):
    assert_same_bits(pg.to_host(time), np.array(expected))
    assert_same_bits(pg.to_host([[time], [time]]), np.full((2, 1), expected))


def test_times_compare_as_instants(backend):
    noons = [pd.Timestamp("2026-01-01 12:00", tz=zone) for zone in ("UTC", TOKYO)]
    mixed = [noons[0], pd.NaT, noons[1] + pd.Timedelta(1), noons[1].to_pydatetime()]
    instants = ["2026-01-01T03", "2026-01-01T03:00:00.000000001", "2026-01-01T12", "NaT"]
    assert_same_bits(ordered := pg.sort(mixed, backend=backend), np.array(instants, "M8[ns]"))
    assert pg.lower_bound(ordered, mixed[2], backend=backend) == 1
    assert_same_bits(pg.to_host([pd.NaT, timedelta(0)]), np.array(["NaT", 0], "m8[us]"))


def test_what_counts_as_an_array_or_a_time():
    arrays = (np.ones(1), pg.empty(1), pd.Series([1]), OnlyDlpack(np.ones(1)), b"1")
    assert all(map(inputs.is_array_or_time, (*arrays, date.min, pd.NaT, np.timedelta64(1, "s"))))
    others = (1, np.float32(1), [1], (1,), range(1), {}, "1", None, np.ndarray, np, unaligned)
    assert not any(map(inputs.is_array_or_time, others))


@pytest.mark.parametrize("size", [1001, 1_000_003])
def test_the_cpu_reads_an_unaligned_input_in_place(rng, size):
    x, pool = random_array(rng, size, "f4"), pg.pool("cpu")
    held, before = unaligned(x), pool.stats()
    with pg.use("cpu"):
        assert_same_bits(pg.reduce(held), reference.tree(x, np.add)[0])
        assert pool.stats() == before
        assert_same_bits(pg.copy_if(held[::-2], lambda v: v > 0), x[::-2][x[::-2] > 0])
        assert_same_bits(pg.scan(held, reverse=True, out=held)[::-1], reference.prefix_sum(x[::-1]))
        held[:] = x
        assert_same_bits(pg.copy(held[:-1], out=held[1:]), x[:-1])


def test_complex_numbers_between_their_own_words(backend, rng):
    x = random_array(rng, 1001, "c8")
    shifted, field = np.empty(2003, "f4")[1:].view("c8"), np.empty(1001, "f4,c8")["f1"]
    for held in (shifted, field):
        held[:] = x
        assert_same_bits(pg.scan(held, out=held, backend=backend), reference.prefix_sum(x))


def test_a_list_of_integers_is_never_rounded():
    hashes = [2**63 + 2, 2**63 + 1, 1]
    assert pg.argsort(hashes).tolist() == [2, 1, 0]
    assert pg.copy([hashes, [1, 2, 3]]).tolist() == [hashes, [1, 2, 3]]
    assert pg.copy([np.uint64(2**62 + 1), -1]).tolist() == [2**62 + 1, -1]
    with pytest.raises(ValueError, match="no one type holds"):
        pg.copy([*hashes, -1])
