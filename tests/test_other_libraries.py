"""Columns of pandas, Polars and Arrow, and arrays of PyTorch and JAX, on the host."""

import datetime
from importlib import import_module

import numpy as np
import pytest

import parallgo as pg
from conftest import available
from reference import assert_same_bits

COLUMNS = {
    "pandas": lambda pd, values: pd.Series(pd.array(values)),
    "pandas on arrow": lambda pd, values: pd.Series(pd.arrays.ArrowExtensionArray(arrow(values))),
    "polars": lambda pl, values: pl.Series(values),
    "polars in chunks": lambda pl, v: pl.concat(
        [pl.Series(v)[:1], pl.Series(v)[1:]], rechunk=False
    ),
    "pyarrow": lambda pa, values: pa.array(values[:1] + values)[1:],
    "pyarrow in chunks": lambda pa, v: pa.chunked_array([pa.array(v)[:1], pa.array(v)[1:]]),
}
DAYS = [datetime.datetime(2026, 1, day) for day in (3, 1, 2)]


def arrow(values):
    return import_module("pyarrow").array(values)


@pytest.fixture(params=COLUMNS)
def column(request):
    library = pytest.importorskip(request.param.split()[0])
    return lambda values: COLUMNS[request.param](library, values)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return available(request.param)


def test_columns(column):
    for values in ([2**60 + 1, 1, 2], [0.5, 1.5, -1.0], [True, False, True]):
        assert_same_bits(pg.scan(column(values)), np.cumsum(values))
    assert pg.sort(column(DAYS)).astype("M8[us]").tolist() == sorted(DAYS)
    keys, totals = pg.reduce_by_key(column([7, 7, 2]), column([1, 2, 3]))
    assert (keys.tolist(), totals.tolist()) == ([7, 2], [3, 3])
    assert pg.argmin((column([2, 1, 1]), column([0.0, 9.0, 3.0]))) == 2


def test_missing_values_are_an_error_that_says_so(column):
    for values in ([1, None, 2], [0.5, None, 1.0], [True, None, True]):
        for call in (pg.reduce, pg.to_device, pg.histogram, lambda x: pg.scan((x, x))):
            with pytest.raises(ValueError, match="missing values"):
                call(column(values))


def test_nan_is_a_value_in_plain_float_columns():
    pd = pytest.importorskip("pandas")
    for floats in (pd.Series([1.0, np.nan]).array, pd.Series([1.0, np.nan], dtype="Sparse[float]")):
        assert np.isnan(pg.reduce(floats))


def test_text_columns_are_refused(column):
    with pytest.raises(TypeError, match=r"strings|objects"):
        pg.sort(column(["b", "a"]))


@pytest.mark.parametrize(
    ("library", "make"),
    [
        ("pandas", lambda pd, columns: pd.DataFrame(columns).convert_dtypes()),
        ("polars", lambda pl, columns: pl.DataFrame(columns)),
        ("pyarrow", lambda pa, columns: pa.table(columns)),
        ("pyarrow", lambda pa, columns: pa.record_batch(columns)),
    ],
)
def test_tables(library, make):
    module = pytest.importorskip(library)
    assert pg.reduce(make(module, {"a": [1, 2], "b": [3, 4]}), axis=0).tolist() == [3, 7]
    with pytest.raises(ValueError, match="missing values"):
        pg.reduce(make(module, {"a": [1, None], "b": [3, 4]}))


def test_nulls_within_a_column_are_missing_too():
    pa, pl = map(pytest.importorskip, ("pyarrow", "polars"))
    coded = pa.DictionaryArray.from_arrays([0, 1], pa.array([5, None]))
    rows = pl.Series([[1, None], [2, 3]], dtype=pl.Array(pl.Int64, 2))
    for hidden in (coded, pa.chunked_array([coded]), rows, pl.Series([{"a": 1}, {"a": None}])):
        with pytest.raises(ValueError, match="missing values"):
            pg.reduce(hidden)
    assert pg.reduce(coded[:1]) == pg.reduce(rows[1:]) == 5


def test_times_with_a_zone_are_instants():
    pd, pa, pl, xr = map(pytest.importorskip, ("pandas", "pyarrow", "polars", "xarray"))
    instants = np.array([3, 1, 2], "M8[ns]")
    index = pd.DatetimeIndex(instants, tz="UTC").tz_convert("Asia/Tokyo")
    series = pd.Series(index)
    on_arrow = series.astype(pd.ArrowDtype(pa.array(series).type))
    pandas = (index, index.array, series, on_arrow, series.astype(object), pd.Categorical(index))
    for held in (*pandas, pa.array(series), pl.Series(series), xr.DataArray(index)):
        assert_same_bits(pg.sort(held), np.sort(instants))
    frame = pd.DataFrame({"here": series, "there": series.dt.tz_convert("UTC")})
    assert_same_bits(pg.to_host(frame), np.column_stack([instants, instants]))
    assert_same_bits(pg.to_host([series, on_arrow]), np.stack([instants, instants]))
    assert np.isnat(pg.to_host(series.shift())).tolist() == [True, False, False]


CATEGORICALS = {
    "pandas": lambda pd, values: values,
    "pandas series": lambda pd, values: pd.Series(values),
    "pandas index": lambda pd, values: pd.Index(values),
    "pandas frame": lambda pd, values: pd.DataFrame({"a": values}),
    "pandas on arrow": lambda pd, values: pd.Series(pd.arrays.ArrowExtensionArray(arrow(values))),
    "pyarrow": lambda pa, values: pa.array(values),
    "pyarrow table": lambda pa, values: pa.table({"a": values}),
    "xarray": lambda xr, values: xr.DataArray(values),
}


@pytest.mark.parametrize("holder", CATEGORICALS)
def test_a_categorical_keeps_its_order_or_is_refused(holder):
    pd, library = map(pytest.importorskip, ("pandas", holder.split()[0]))

    def greatest(categories, ordered):
        values = pd.Categorical(sorted(categories), categories, ordered)
        return pg.reduce(CATEGORICALS[holder](library, values), "max")

    assert greatest([1, 2, 3], ordered=True) == greatest([3, 2, 1], ordered=False) == 3
    with pytest.raises(TypeError, match="ordered categorical whose order"):
        greatest([3, 2, 1], ordered=True)
    with pytest.raises(TypeError, match=r"categorical of strings.*codes"):
        greatest(["b", "a"], ordered=False)


def test_polars_categoricals_are_refused_by_name():
    pl = pytest.importorskip("polars")
    for dtype in (pl.Enum(["b", "a"]), pl.Categorical):
        column = pl.Series(["a", "b"], dtype=dtype)
        for held in (column, column.to_frame()):
            with pytest.raises(TypeError, match=r"categorical of strings.*to_physical"):
                pg.reduce(held, "max")


def test_units_are_refused_by_name():
    pint, xr, da = map(pytest.importorskip, ("pint", "xarray", "dask.array"))
    metres = pint.Quantity(np.ones(2), "m")
    lazy = da.ones(2).map_blocks(pint.Quantity, "m", meta=metres)
    for held in (metres, metres[0], [metres[0]], (metres, metres), xr.DataArray(metres), lazy):
        with pytest.raises(TypeError, match="Quantity has ufuncs of its own"):
            pg.reduce(held)


def test_a_tensors_negative_and_conjugate_bits(device):
    torch = pytest.importorskip("torch")
    z = torch.tensor([1 + 2j, 3 - 4j], device=device)
    assert_same_bits(pg.copy(z.conj().imag), np.array([-2, 4], "f4"))
    assert_same_bits(pg.to_host(z.conj()), np.array([1 - 2j, 3 + 4j], "c8"))
    for out in (z.conj(), z.conj().imag):
        with pytest.raises(ValueError, match="negative or conjugate bit"):
            pg.fill(out, 0)
    assert z.tolist() == [1 + 2j, 3 - 4j]


@pytest.mark.parametrize(
    "write",
    [
        lambda t: pg.copy(t + 1, out=t),
        lambda t: pg.fill(t[1:], 0),
        lambda t: pg.fill((t.clone(), t), (0, 0)),
        lambda t: pg.scatter([5.0], [0], t),
    ],
    ids=["out", "fill", "tuple", "scatter"],
)
def test_backward_raises_after_a_saved_tensor_is_written(device, write):
    torch = pytest.importorskip("torch")
    weights, x = torch.ones(3, device=device, requires_grad=True), torch.ones(3, device=device)
    loss = (weights * x).sum()
    pg.reduce(x)
    pg.explain(pg.copy, x, out=x)
    with pytest.raises(ValueError, match="shape"):
        pg.copy([1.0, 2.0], out=x)
    loss.backward(retain_graph=True)
    write(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        write(unsaved := torch.ones(3, device=device))
    assert unsaved.tolist() == x.tolist()


def test_tensors_are_read_anew_at_each_call(device, rng):
    torch = pytest.importorskip("torch")
    for dtype in ("f4", "c8", "i2", "?"):
        m = (rng.random((6, 6)) * 2).astype("i2").astype(dtype)
        tensor = torch.tensor(m, device=device)
        for index in (np.s_[:], np.s_[1:], np.s_[:, 1::2], np.s_[2, 3], np.s_[:0], np.s_[None, 1]):
            assert_same_bits(pg.to_host(pg.copy(tensor[index])), m[index])
        assert_same_bits(pg.copy(tensor[0].expand(6, 6)), np.broadcast_to(m[0], (6, 6)))
        assert_same_bits(pg.copy(tensor.t_()), m.T)
    x = torch.ones(3, device=device)
    assert pg.reduce(x) == 3
    assert pg.reduce(x.set_(torch.full((3,), 2.0, device=device))) == 6
    with pytest.raises((TypeError, BufferError), match=r"layout"):
        pg.reduce(x.to_sparse())
    with pytest.raises((RuntimeError, BufferError), match="detach"):
        pg.reduce(x.requires_grad_())


def test_pytorch_tensors_on_the_host():
    torch = pytest.importorskip("torch")
    x = torch.arange(6.0).reshape(2, 3).T
    assert pg.scan(x).tolist() == x.flatten().cumsum(0).tolist()
    assert pg.saxpy(2.0, x, x, out=x) is x and x[2, 1] == 15
    ours = pg.arange(3, backend="cpu")
    torch.from_dlpack(ours)[0] = 7
    assert np.asarray(ours).tolist() == [7, 1, 2]
    with pytest.raises(RuntimeError, match="detach"):
        pg.reduce(torch.ones(2, requires_grad=True))
    with pytest.raises(TypeError, match="BFloat16"):
        pg.reduce(torch.ones(2, dtype=torch.bfloat16))


def test_jax_arrays_on_the_host():
    jax = pytest.importorskip("jax")
    x = jax.device_put(np.arange(6, dtype="f4"), jax.devices("cpu")[0])
    assert pg.scan(x).tolist() == [0, 1, 3, 6, 10, 15]
    with pytest.raises(ValueError, match="read-only"):
        pg.scan(x, out=x)
    with pytest.raises(TypeError, match="bfloat16"):
        pg.reduce(x.astype("bfloat16"))
