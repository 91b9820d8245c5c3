"""pg.Array, and the calls that make and move one."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import parallgo as pg
from reference import REAL_TYPES, assert_same_bits, random_array


@pytest.mark.parametrize("dtype", [*REAL_TYPES, np.dtype("f2"), np.dtype("c8")], ids=str)
def test_a_round_trip(backend, rng, dtype):
    x = random_array(rng, (3, 5), dtype)
    resident = pg.to_device(x, backend)
    assert (resident.shape, resident.dtype, resident.size, resident.ndim) == ((3, 5), dtype, 15, 2)
    assert (len(resident), resident.nbytes) == (3, x.nbytes)
    assert resident.backend == resident.device.backend == backend
    assert_same_bits(pg.to_host(resident), x)


def test_transfers_copy(backend):
    x = np.ones(4)
    resident = pg.to_device(x, backend)
    x[0] = pg.to_host(resident)[1] = 5
    assert_same_bits(resident, np.ones(4))
    assert pg.to_device(resident) is pg.to_device(resident, backend) is resident
    assert_same_bits(pg.to_device(resident[::2], "cpu"), np.ones(2))
    assert_same_bits(pickle.loads(pickle.dumps(resident)), np.ones(4))


def test_slices_are_views(backend):
    x = np.arange(24).reshape(2, 3, 4)
    resident = pg.to_device(x, backend)
    for index in (1, np.s_[:, ::-1], np.s_[..., None, 1:3], np.s_[-1, 2, 3], np.s_[5:]):
        assert_same_bits(resident[index], x[index])
    pg.saxpy(0, resident[1], 7, out=resident[1])
    assert (np.asarray(resident)[1] == 7).all()
    for index in (2, [0], True, np.s_[0, 0, 0, 0]):
        with pytest.raises(IndexError):
            resident[index]


def test_reshape(backend):
    x = np.arange(24).reshape(4, 6)
    resident = pg.to_device(x, backend)
    assert_same_bits(resident.reshape(2, -1), x.reshape(2, -1))
    assert_same_bits(resident[:, ::-1].reshape((24,)), x[:, ::-1].ravel())
    with pytest.raises(ValueError, match="reshape"):
        resident.reshape(5)


def test_creation_is_numpys(backend):
    assert pg.empty((2, 0), "i2", backend=backend).shape == (2, 0)
    assert_same_bits(pg.zeros((3, 1000), backend=backend), np.zeros((3, 1000)))
    assert_same_bits(pg.full(5, -0.0, "f4", backend=backend), np.full(5, -0.0, "f4"))
    assert_same_bits(pg.full((2, 3), [1, 2, 3], backend=backend), np.full((2, 3), [1, 2, 3]))
    for bounds in [(7,), (3, 3), (10, -5, -4), (0, 1, 0.1), (1e-3, 5.0, 1e-3)]:
        assert_same_bits(pg.arange(*bounds, backend=backend), np.arange(*bounds))
    assert_same_bits(pg.arange(0, 3, 0.3, "f4", backend=backend), np.arange(0, 3, 0.3, "f4"))


def test_bad_creation():
    with pytest.raises(ValueError, match="negative"):
        pg.empty(-1, backend="cpu")
    with pytest.raises(TypeError, match="strings"):
        pg.zeros(3, "U3", backend="cpu")
    with pytest.raises(TypeError, match="float"):
        pg.zeros(1e3, backend="cpu")
    with pytest.raises(ZeroDivisionError):
        pg.arange(0, 3, 0, backend="cpu")


def test_pinned_arrays_are_numpys(backend):
    x = pg.empty_pinned((10, 100), "f4", backend=backend)
    x[:] = 2
    assert type(x) is np.ndarray
    assert pg.reduce(x, backend=backend) == 2000


def test_a_cpu_array_exports_dlpack():
    resident = pg.arange(10, backend="cpu")
    exported = np.from_dlpack(resident[::2])
    pg.saxpy(-1, resident, 0, out=resident)
    assert_same_bits(exported, [0, -2, -4, -6, -8])
    assert not hasattr(resident, "__cuda_array_interface__")


def test_a_read_only_array_exports_as_read_only():
    ours = pg.arange(4, backend="cpu")
    frozen = pg.Array(replace(ours._layout, writable=False), ours._address, ours)[1:]
    for exported in (np.asarray(frozen), np.from_dlpack(frozen)):
        assert np.shares_memory(exported, ours) and not exported.flags.writeable
    assert np.asarray(ours).flags.writeable

    class Unversioned:
        def __dlpack__(self, **_):
            return frozen.__dlpack__()

    for copy in (np.from_dlpack(Unversioned()), np.from_dlpack(frozen, copy=True)):
        assert copy.tolist() == [1, 2, 3] and not np.shares_memory(copy, ours)
    with pytest.raises(BufferError, match="read-only"):
        frozen.__dlpack__(copy=False)


def test_an_array_is_a_numeric_column_of_pandas(backend):
    x = np.array([3, 1, 4], "f4")
    ours, frame = pg.to_device(x, backend), pd.DataFrame(index=[*"abc"])
    frame["set"] = ours
    frame.loc[:, "located"] = ours
    made = pd.Series(ours), pd.DataFrame({"c": ours})["c"], pd.DataFrame(ours.reshape(3, 1))[0]
    for column in (frame["set"], frame["located"], frame.assign(c=ours)["c"], *made):
        assert_same_bits(column.to_numpy(), x)
    with pytest.raises(ValueError, match="Length"):
        frame["short"] = ours[1:]
    assert [float(element) for element in ours] == [3, 1, 4]


def test_a_tuple_moves_member_by_member(backend):
    pair = (np.array([2**53 + 1]), np.array([0.5]))
    for moved, member in zip(pg.to_host(pg.to_device(pair, backend)), pair, strict=True):
        assert_same_bits(moved, member)


def test_one_element_converts_but_does_not_compare(backend):
    element = pg.arange(stop=5, backend=backend)[3]
    assert (int(element), float(element), bool(element)) == (3, 3.0, True)
    with pytest.raises(TypeError, match="no operators"):
        assert element == 3
