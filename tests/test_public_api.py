"""The public API is permanent: these lists may grow, but no name or argument leaves them."""

import importlib
import inspect
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import parallgo as pg
from processes import output_of

TESTS = Path(__file__).parent
CALLS = {
    line.partition("(")[0]: line for line in (TESTS / "public_calls.txt").read_text().splitlines()
}
CLASSES = ["Array", "BackendUnavailableError", "Device", "Lazy", "OperatorError"]
RANDOM = [
    "bits(seed, i, stream=0)",
    "normal(seed, i, stream=0, dtype=<class 'numpy.float64'>)",
    "uniform(seed, i, stream=0, dtype=<class 'numpy.float64'>)",
]


def spelled(name, function):
    """The name and the arguments, without annotations."""
    given = inspect.signature(function).parameters.values()
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in given])
    return name + str(bare).replace(str(float), "float")


def attributes(thing):
    """Those that are public, and of methods the arguments too."""
    values = {name: getattr(thing, name) for name in dir(thing) if not name.startswith("_")}
    return {spelled(name, v) if inspect.ismethod(v) else name for name, v in values.items()}


def test_all_has_the_calls_and_the_classes():
    assert set(pg.__all__) >= {*CALLS, *CLASSES}
    names = {}
    exec("from parallgo import *", names)
    assert names.keys() - {"__builtins__"} == set(pg.__all__)
    assert "random" not in names


def test_completion_offers_the_public_names_alone():
    assert dir(pg) == sorted([*pg.__all__, "random"])
    assert all(callable(getattr(pg, name)) for name in pg.__all__)


@pytest.mark.parametrize("name", ["array", "asarray"])
def test_numpys_way_to_make_an_array_names_ours(name):
    with pytest.raises(AttributeError, match="to_device"):
        getattr(pg, name)([1])


def test_an_array_pickled_by_the_first_release_opens():
    """Such a pickle names one function of ours, and gives it a NumPy array and a device."""
    call, arguments = pg.to_device([3, 1, 4], "cpu").__reduce__()
    assert (call.__module__, call.__name__) == ("parallgo.algorithms.transfer", "to_device")
    assert arguments[1] == "cpu:0"
    stored = b"cparallgo.algorithms.transfer\nto_device\n(cnumpy\narange\n(I3\ntRVcpu:0\ntR."
    program = f"import pickle; print(np.asarray(pickle.loads({stored})))"
    assert output_of(program) == "[0 1 2]"


def test_the_calls_keep_their_arguments():
    assert {name: spelled(name, getattr(pg, name)) for name in CALLS} == CALLS
    assert [spelled(name, getattr(pg.random, name)) for name in dir(pg.random)] == RANDOM


def test_every_name_has_a_docstring():
    assert [name for name in pg.__all__ if not getattr(pg, name).__doc__] == []


def test_the_errors_keep_their_bases():
    assert issubclass(pg.BackendUnavailableError, RuntimeError)
    assert issubclass(pg.OperatorError, TypeError)


def test_an_array_and_its_device_keep_their_attributes():
    array = pg.empty(3, backend="cpu")
    properties = {"shape", "dtype", "size", "ndim", "nbytes", "backend", "device"}
    methods = {"reshape(*shape)", "transpose(*axes)", "astype(dtype, *, copy=True)"}
    assert attributes(array) == properties | methods | {"T", "copy()", "item()", "tolist()"}
    protocols = "len getitem float int array dlpack dlpack_device cuda_array_interface"
    assert {f"__{name}__" for name in protocols.split()} <= vars(pg.Array).keys()
    assert attributes(array.device) == {"id", "backend", "name", "kind"}


def test_a_pool_and_its_stats_keep_their_attributes():
    pool = pg.pool("cpu")
    # Its other methods are for the backends.
    assert attributes(pool) >= {"limit", "cache_limit", "pinned", "release()", "stats()"}
    assert attributes(pool.stats()) == {"in_use", "cached", "peak", "hits", "misses"}


def test_an_explanation_and_its_estimates_keep_their_attributes():
    explanation = pg.explain(pg.copy, [1.0], backend="cpu")
    assert attributes(explanation) == {"device", "reason", "source", "estimates"}
    assert attributes(explanation.estimates[0]) == {"device", "seconds", "setup", "remarks"}


@pytest.mark.slow
def test_a_type_checker_knows_the_results(tmp_path):
    pytest.importorskip("mypy", reason="mypy comes with the dev extra")
    importlib.import_module("hatch_build").write_stub()
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", f"--cache-dir={tmp_path}"]
    done = subprocess.run(
        [*command, TESTS / "typed_usage.py"], cwd=TESTS.parent, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_it_runs_from_a_zip(tmp_path):
    with zipfile.ZipFile(archive := tmp_path / "packages.zip", "w") as zipped:
        for name in ("parallgo", "parallgo_cpu"):
            folder = Path(importlib.import_module(name).__file__).parent
            for file in folder.rglob("*.*"):
                zipped.write(file, file.relative_to(folder.parent))
    program = "print(pg.reduce([1, 2], backend='cpu'), '.zip' in pg.__file__)"
    path = os.pathsep.join([str(archive), *sys.path])
    assert output_of(program, PYTHONPATH=path, PYTHONSAFEPATH=1) == "3 True"
