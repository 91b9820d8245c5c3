"""pg.Array, and the calls that make and move one."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import parallgo as pg
from parallgo.device.array import CALLS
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
    for index in (2, 0.0, True, np.s_[0, 0, 0, 0]):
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


def test_one_element_converts(backend):
    a = pg.to_device(np.arange(5), backend)
    element = a[3]
    assert (int(element), float(element), bool(element)) == (3, 3.0, True)
    assert (f"{element} {element:03d}", str(element), element.item()) == ("3 003", "3", 3)
    assert type(element.item()) is int and a.tolist() == [0, 1, 2, 3, 4]
    for convert in (bool, pg.Array.item):
        with pytest.raises(ValueError, match="5"):
            convert(a)
    with pytest.raises(TypeError, match="format"):
        format(a, "03d")


def test_one_element_is_a_read_only_copy(quick_backend):
    a = pg.to_device([3, 1, 4])
    a[0], a[1] = a[1], a[0]
    elements, first = list(a), a[0]
    kept = total = first
    total += 0.5
    a[2] += 1
    view = a[1, ...]
    view *= 2
    assert (a.tolist(), kept.item(), total.item()) == ([1, 6, 5], 1, 1.5)
    assert [element.item() for element in elements] == [1, 3, 4]
    assert 6 in a and 3 not in a
    for element in (first, total, elements[0], view[()], a[pg.to_device(0)]):
        with pytest.raises(ValueError, match="read-only"):
            element[...] = 0


def test_transposes_are_views(quick_backend, rng):
    x = random_array(rng, (2, 3, 4), "i8")
    a = pg.to_device(x)
    assert_same_bits(a.T, x.T)
    for axes in [(), (None,), (1, 0, 2), ([-1, 0, 1],)]:
        assert_same_bits(a.transpose(*axes), x.transpose(*axes))
    copied = a.T.copy()
    a.T[1] = 0
    assert not np.asarray(a)[..., 1].any()
    assert_same_bits(copied, x.T)


def test_astype(quick_backend, rng):
    x = random_array(rng, (3, 5), "i4")
    a = pg.to_device(x)
    for dtype in ("i4", "u1", "f4", bool, "c8", "M8[D]"):
        assert_same_bits(a.astype(dtype), x.astype(dtype))
    assert a.astype("i4", copy=False) is a is not a.astype("i4")
    days = a.astype("M8[D]")
    assert_same_bits(days.astype("M8[s]").astype("i8"), x.astype("i8") * 86400)
    with pytest.raises(TypeError, match="finer unit"):
        days.astype("M8[M]")


def test_assignment(quick_backend, rng):
    def assign(a):
        a[0] = 7.9
        a[1, ::-1] = (1, 2, 3)
        a[2] = np.array([[[4, 5, 6]]])
        a[1:] = a[:-1]
        a[:, 1] += a[:, 0]
        a[3, 2] = a[0, 1]
        return a

    x = random_array(rng, (5, 3), "i2")
    assert_same_bits(assign(a := pg.to_device(x)), assign(x))
    with pytest.raises(ValueError, match="shape"):
        a[0] = [1, 2]
    with pytest.raises(OverflowError):
        a[0] = 2**20
    for index in ([0], a > 0, np.s_[:, np.array([1])]):
        with pytest.raises(TypeError, match="scatter"):
            a[index] = 0
    assert_same_bits(a, x)


def test_an_index_array_and_a_mask(backend, rng):
    x, indices = random_array(rng, 5000, "f4"), rng.integers(-5000, 5000, 3000)
    a = pg.to_device(x, backend)
    assert_same_bits(a[pg.to_device(indices, backend)], x[indices])
    assert_same_bits(a[x > 0], x[x > 0])
    assert a[indices].device == a.device


def test_an_index_array_among_slices(quick_backend, rng):
    x, i = random_array(rng, (3, 4, 5), "i8"), rng.integers(-3, 3, (2, 2))
    a, mask, s = pg.to_device(x), x > 0, np.s_
    indices = [
        i,
        [2, 0],
        [],
        range(2),
        s[:, i],
        s[..., i],
        s[1, i],
        s[1, :, i],
        s[None, ..., i, 1:],
    ]
    masks = [mask, mask[..., 0], [True, False, True], s[:, mask[0]], s[mask[:, 0, 0], :, 1]]
    for index in indices + masks:
        assert type(a[index]) is pg.Array
        assert_same_bits(a[index], x[index])
    assert_same_bits(a[a > 0], x[mask])
    for index in ([3], [0.5], "a", mask[0], s[i, i], s[0, 0, 0, i]):
        with pytest.raises(IndexError):
            a[index]


@pytest.mark.parametrize("shape", [(), (0,), (2, 3), (5000,), (40, 50), (2, 300, 7)], ids=str)
def test_it_prints_as_numpy_does(quick_backend, rng, shape):
    x = np.asarray(random_array(rng, shape, "f8"))
    a = pg.to_device(x)
    assert str(a) == f"{a}" == str(x)
    values = np.array2string(x, separator=", ", prefix="parallgo.Array(", suffix=",")
    assert repr(a).startswith(f"parallgo.Array({values},")
    assert repr(a).endswith(f"dtype=float64, device='{a.device.id}')")
    assert (f"shape={shape}" in repr(a)) == (x.size > 1000)


def test_printing_downloads_only_what_it_shows(backend, monkeypatch):
    a, sizes, to_host = pg.to_device(np.arange(10**5), backend), [], CALLS["to_host"]
    monkeypatch.setitem(CALLS, "to_host", lambda x: sizes.append(x.size) or to_host(x))
    assert str(a) == str(np.arange(10**5))
    assert sum(sizes) <= 6


def test_a_lazy_input_indexes_assigns_and_is_a_model(quick_backend, rng):
    x = random_array(rng, (3, 4), "i8")
    a = pg.to_device(x)
    positive = pg.lazy(lambda v: v > 0, a)
    assert_same_bits(a[positive], x[x > 0])
    assert_same_bits(a[:, positive[0]], x[:, x[0] > 0])
    assert_same_bits(a[pg.lazy(lambda i: 2 - i, range(3))], x[::-1])
    result = pg.empty_like(positive)
    result[...] = positive
    assert_same_bits(result, x > 0)
    with pytest.raises(TypeError):
        a + positive


def test_arrays_like_another(backend):
    x = np.ones((2, 3), "f4")
    a = pg.to_device(x, backend)
    made = pg.empty_like(a.T), pg.zeros_like(a, "f8"), pg.full_like(a, -0.0)
    assert [each.device for each in made] == [a.device] * 3
    assert (made[0].shape, made[0].dtype) == ((3, 2), x.dtype)
    assert_same_bits(made[1], np.zeros_like(x, "f8"))
    assert_same_bits(made[2], np.full_like(x, -0.0))
    assert pg.empty_like(pg.lazy(abs, a)).device == a.device
    assert pg.empty_like(a, backend="cpu").backend == "cpu"
    for like in (x, [1, 2], range(3), 2.5):
        ours, numpys = pg.empty_like(like, backend=backend), np.empty_like(like)
        assert (ours.shape, ours.dtype, ours.backend) == (numpys.shape, numpys.dtype, backend)
    with pytest.raises(TypeError, match="tuple"):
        pg.empty_like((a, a))
