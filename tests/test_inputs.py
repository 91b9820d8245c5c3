"""Arrays as users hold them give the result of a clean one, or an error that names the cause."""

import array
import enum

import numpy as np
import pandas as pd
import pytest

import parallgo as pg
import reference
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


HOLDERS = {
    "list": np.ndarray.tolist,
    "tuple": lambda x: tuple(x.tolist()),
    "array.array": lambda x: array.array("d", x),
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
        ({1, 2}, TypeError, "objects"),
        (iter([1]), TypeError, "objects"),
        ("12", TypeError, "strings"),
        (np.ones(2, np.longdouble), TypeError, "long double"),
        (np.zeros(2, "i4,f4"), TypeError, "structured"),
        ([[1], [1, 2]], ValueError, "inhomogeneous"),
        (pd.Series([1, None], dtype="Int64"), ValueError, "missing values"),
        (None, TypeError, "None|objects"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refused_inputs(backend, bad, error, cause):
    for call in (pg.reduce, pg.to_device):
        with pytest.raises(error, match=cause):
            call(bad, backend=backend)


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
