"""Series, DataFrames and DataArrays are paired by position, so their labels must agree."""

import operator

import numpy as np
import pandas as pd
import pytest

import parallgo as pg

VALUES = pd.Series([0, 1, 2], [*"abc"])
OTHERS = pd.Series([0, 1, 2], [*"cba"])

PAIRING = {
    "transform": lambda a, b: pg.transform(operator.add, a, b),
    "saxpy": lambda a, b: pg.saxpy(2, a, b),
    "transform_reduce": lambda a, b: pg.transform_reduce(operator.mul, a, b),
    "transform_scan": lambda a, b: pg.transform_scan(operator.mul, a, b),
    "inner_product": pg.inner_product,
    "equal": pg.equal,
    "mismatch": pg.mismatch,
    "copy_if": lambda a, b: pg.copy_if(a, bool, stencil=b),
    "remove_if": lambda a, b: pg.remove_if(a, bool, stencil=b),
    "sort_by_key": pg.sort_by_key,
    "reduce_by_key": pg.reduce_by_key,
    "scan_by_key": pg.scan_by_key,
    "scatter": lambda a, b: pg.scatter(a, b, np.zeros(3, int)),
    "a tuple": lambda a, b: pg.argmin((a, b)),
    "a nested tuple": lambda a, b: pg.copy(((a, range(3)), b)),
}


@pytest.mark.parametrize("name", PAIRING)
def test_paired_series_need_the_same_index(name):
    call = PAIRING[name]
    with pytest.raises(ValueError, match=r"labels.*differ"):
        call(VALUES, OTHERS)
    expected = call(VALUES.to_numpy(), OTHERS.to_numpy())
    np.testing.assert_equal(call(VALUES, pd.Series([0, 1, 2], [*"abc"])), expected)
    np.testing.assert_equal(call(VALUES, OTHERS.to_numpy()), expected)


def test_inputs_that_are_not_paired_may_have_any_labels():
    assert pg.merge(VALUES, OTHERS).tolist() == [0, 0, 1, 1, 2, 2]
    assert pg.lower_bound(VALUES, OTHERS).tolist() == [0, 1, 2]
    assert pg.gather(VALUES, OTHERS).tolist() == [0, 1, 2]
    assert pg.segmented_reduce(VALUES, pd.Series([0, 1, 3])).tolist() == [0, 3]


def test_frames_pair_their_columns_too():
    frame = pd.DataFrame({"a": [1, 2, 3], "b": [4, 5, 6], "c": [7, 8, 9]})
    assert pg.saxpy(1, frame, VALUES).tolist() == (frame + VALUES).to_numpy().tolist()
    for other in (OTHERS, frame[::-1], frame[[*"cba"]], frame["a"]):
        with pytest.raises(ValueError, match="labels"):
            pg.saxpy(1, frame, other)
    assert pg.reduce(frame, axis=0, init=VALUES).tolist() == [6, 16, 26]
    assert pg.reduce(frame, axis=1, init=frame["a"]).tolist() == [13, 17, 21]
    for call in (pg.reduce, pg.scan):
        with pytest.raises(ValueError, match="labels"):
            call(frame, axis=0, init=OTHERS)


def test_data_arrays_need_the_same_dimensions_and_coordinates():
    xr = pytest.importorskip("xarray")
    grid = xr.DataArray(np.arange(9).reshape(3, 3), {"x": [*"abc"]}, ("y", "x"))
    for other in (grid, grid.sum("y"), grid.drop_vars("x"), grid[0, 0]):
        assert pg.saxpy(1, grid, other).tolist() == (grid + other).to_numpy().tolist()
    for other in (grid.T, grid.sum("x"), grid.rename(y="z"), grid.variable.T):
        with pytest.raises(ValueError, match="dimensions"):
            pg.saxpy(1, grid, other)
    for other in (grid[:, ::-1], OTHERS):
        with pytest.raises(ValueError, match="labels"):
            pg.saxpy(1, grid, other)


def test_labels_are_checked_beside_a_dask_array():
    lazy = pytest.importorskip("dask.array").ones(3)
    with pytest.raises(ValueError, match="labels"):
        pg.saxpy(lazy, VALUES, OTHERS)


def test_the_rows_of_a_list_need_the_same_index():
    a, b = pd.Series([1, 2]), pd.Series([10, 20], index=[1, 0])
    assert pg.reduce([a, b.sort_index()], axis=0).tolist() == [21, 12]
    with pytest.raises(ValueError, match="labels"):
        pg.reduce([a, b], axis=0)


def test_a_time_with_a_zone_is_never_compared_with_one_without():
    naive = pd.Series(pd.date_range("2020", periods=3))
    zoned, moment = naive.dt.tz_localize("Asia/Tokyo"), pd.Timestamp("2020-01-02")
    for call in (
        lambda: pg.lower_bound(zoned, moment),
        lambda: pg.lower_bound(zoned, [pd.NaT, moment]),
        lambda: pg.merge(naive, zoned),
        lambda: pg.count_if(zoned, lambda t: t < moment),
        lambda: pg.histogram(zoned, naive),
    ):
        with pytest.raises(TypeError, match="zone"):
            call()
    assert pg.lower_bound(zoned, moment.tz_localize("UTC")) == 2
    assert pg.lower_bound(zoned, moment.to_datetime64()) == 2
    assert pg.sort_by_key(zoned, naive)[1].tolist() == naive.to_numpy().tolist()
