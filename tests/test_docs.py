"""The manual is true: its samples run, its tables agree, and its messages are the real ones."""

import ast
import doctest
import importlib.util
import inspect
import re
import subprocess
import sys
from functools import cache, partial
from operator import attrgetter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import parallgo as pg
from conftest import available
from parallgo.auto.explanation import Explanation
from parallgo.dispatch.recorded_program import RecordedProgram
from parallgo.memory.pooling import Pool
from test_public_api import CALLS, CLASSES, spelled

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
INDEX = DOCS / "reference/index.md"
README = ROOT / "README.md"
PAGES = sorted([README, *DOCS.glob("*.md"), *DOCS.glob("reference/*.md")])
PUBLIC = {name: getattr(pg, name) for name in dir(pg)} | {
    "Explanation": Explanation,
    "Pool": Pool,
    "RecordedProgram": RecordedProgram,
}


def samples(page):
    """The language, first line and code of each block of Python."""
    text = page.read_text()
    for block in re.finditer(r"^```(python|pycon)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        yield block[1], text.count("\n", 0, block.start(2)), block[2]


def run_doctest(test):
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    failed, attempted = runner.run(test, out=report.append, clear_globs=False)
    assert attempted and not failed, "".join(report)


def run_samples(page):
    names = {"__name__": "__main__"}
    for language, line, code in samples(page):
        if language == "python":
            exec(compile("\n" * line + code, page, "exec"), names)
        else:
            test = doctest.DocTestParser().get_doctest(code, {}, page.name, str(page), line)
            test.globs = names
            run_doctest(test)
    return names


def rows(page, cells):
    return re.findall(rf"^\| {cells} \|", page.read_text(), re.MULTILINE)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(samples(page)) and page.name != "new-backend.md"],
    ids=lambda page: page.name,
)
def test_samples(page):
    if any('backend="opencl"' in code for _, _, code in samples(page)):
        available("opencl")
    assert run_samples(page)["pg"] is pg


def test_the_sample_backend(tmp_path):
    """It joins the table of backends, so it gets a process of its own."""
    (*_, package), (*_, session) = samples(DOCS / "new-backend.md")
    (tmp_path / "parallgo_echo.py").write_text(package)
    (tmp_path / "session.txt").write_text(session)
    command = [sys.executable, "-m", "doctest", "-v", "session.txt"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0 and "Test passed" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring_examples(name):
    tests = doctest.DocTestFinder().find(PUBLIC[name], name, globs={"np": np, "pg": pg})
    tests = [test for test in tests if test.examples]
    assert name in [test.name for test in tests], f"{name} has no example"
    for test in tests:
        run_doctest(test)


def test_the_reference_has_every_released_name():
    entries = {}
    for page in DOCS.glob("reference/*.md"):
        found = re.findall(r"^## (\w+)\n\n::: parallgo\.(?:\w+\.)*\1$", page.read_text(), re.M)
        entries |= {page.name: found} if found else {}
    released = [*CALLS, *pg.random.__all__, *CLASSES, "Explanation", "Pool", "RecordedProgram"]
    assert sorted(name for names in entries.values() for name in names) == sorted(released)
    links = re.findall(r"\[`(?:random\.)?(\w+)`\]\(([\w-]+\.md)#(\w+)\)", INDEX.read_text())
    sections = [(name, page, name.lower()) for page, names in entries.items() for name in names]
    assert sorted(links) == sorted(sections)


def table_of_calls():
    """Each call's name, its arguments, and its names in Thrust, NumPy and PyTorch."""
    return re.findall(r"^\| \[`(.*?)`\]\S*?`(.*?)` \|(.*)\|(.*)\|(.*)\|$", INDEX.read_text(), re.M)


def counterparts(library):
    column = 2 + ["thrust", "numpy", "torch"].index(library)
    names = [name for row in table_of_calls() for name in re.findall(r"`(.*?)`", row[column])]
    assert len(names) > 30
    return names


def test_the_table_has_every_call_with_its_signature():
    names = [*CALLS, *(f"random.{name}" for name in pg.random.__all__)]
    calls = [spelled(name, attrgetter(name)(pg)) for name in names]
    expected = [call.replace(str(np.float64), "np.float64") for call in calls]
    assert sorted(name + arguments for name, arguments, *_ in table_of_calls()) == sorted(expected)


@pytest.mark.slow
@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_the_tables_python_names_exist(library):
    module = pytest.importorskip(library)
    assert [name for name in counterparts(library) if not callable(attrgetter(name)(module))] == []


def test_the_tables_thrust_names_are_declared():
    cupy = importlib.util.find_spec("cupy")
    if cupy is None:
        pytest.skip("Thrust's and CUB's headers come with CuPy")
    cccl = Path(cupy.origin).parent / "_core/include/cupy/_cccl"

    def declared(*patterns):
        text = "".join(path.read_text("utf-8") for each in patterns for path in cccl.glob(each))
        code = re.sub(r"/\*.*?\*/|//[^\n]*", "", text, flags=re.DOTALL)
        return {a or b for a, b in re.findall(r"(?:class|struct|using) (\w+)|\s(\w+)\(", code)}

    known = declared("thrust/thrust/*.h", "thrust/thrust/iterator/*.h", "thrust/thrust/random/*.h")
    known |= {f"cub::{name}" for name in declared("cub/cub/*.cuh", "cub/cub/device/*.cuh")}
    assert set(counterparts("thrust")) - known == set()


def test_the_readme_lists_every_page():
    text = README.read_text()
    listed = set(re.findall(r"\]\(docs/([\w-]+\.md)\)", text.partition("## Documentation")[2]))
    assert listed == {page.name for page in DOCS.glob("*.md")}
    for target in re.findall(r"\]\(([^)#:]+)[)#]", text):
        assert (ROOT / target).exists(), target


def test_calls_in_the_text_fit_their_signatures():
    text = "".join(page.read_text() for page in PAGES)
    calls = [ast.parse(code).body[0].value for code in re.findall(r"`(pg\.\w+\([^`]*\))`", text)]
    calls = [call for call in calls if isinstance(call.func.value, ast.Name)]
    assert len(calls) > 50
    for call in calls:
        keywords = dict.fromkeys(keyword.arg for keyword in call.keywords)
        inspect.signature(PUBLIC[call.func.attr]).bind(*call.args, **keywords)
    assert set(re.findall(r"`pg\.(\w+)", text)) <= set(dir(pg))


@pytest.mark.parametrize(("theirs", "ours"), rows(DOCS / "from-numpy.md", r"`(.*)` \| `(pg\..*)`"))
def test_the_numpy_table(theirs, ours):
    names = run_samples(DOCS / "from-numpy.md")
    expected, found = (eval(code, names) for code in (theirs, ours))
    pairs = zip(found, expected, strict=True) if type(expected) is tuple else [(found, expected)]
    for one, other in pairs:
        np.testing.assert_array_equal(one, other, strict=True)


X = np.array([3, 1, 4])


def without_room(call):
    pool = pg.pool("cpu")
    pool.limit = 0
    try:
        call(backend="cpu")
    finally:
        pool.limit = None


def on_two_devices():
    return pg.to_device(X, "cpu"), pg.to_device(X, available("opencl"))


def nullable():
    return pd.array([1, None], "Int64")


def lazy():
    return pytest.importorskip("dask.array").from_array(X)


def recorded(call):
    x = pg.to_device(X)
    with pg.record():
        return call(x)


def rebinding():
    x = pg.to_device(X)
    with pg.record() as program:
        x = x + 1
    program.run(2)


# For a few words of each message in the troubleshooting page, the mistake that raises it.
MISTAKES = {
    "there is no device": lambda: pg.reduce(X, backend="cpu:1"),
    "unknown backend": lambda: pg.reduce(X, backend="gpu"),
    "to one device": lambda: pg.saxpy(2, *on_two_devices()),
    "but backend is": lambda: pg.reduce(pg.to_device(X, "cpu"), backend=available("opencl")),
    "the limit is": lambda: without_room(partial(pg.empty, 1000)),
    "cannot stream": lambda: without_room(partial(pg.sort, np.arange(10**5))),
    "is not supported;": lambda: pg.transform(lambda v: [v, v], X),
    "not an associative": lambda: pg.reduce(X, np.subtract),
    "for the neighbours": lambda: pg.reduce(X, lambda total, v: total + v * v),
    "as op=": lambda: pg.transform_reduce(abs, X, "max"),
    "key is a comparison": lambda: pg.sort(X, key=lambda a, b: a < b),
    "outgrew": lambda: pg.transform(lambda v: int(v) ** 40, X),
    "labels": lambda: pg.saxpy(2, pd.Series(X), pd.Series(X)[::-1]),
    "ordered categorical": lambda: pg.sort(pd.Categorical(X, [4, 3, 1], ordered=True)),
    "dict of columns": lambda: pg.sort({"x": X}),
    "would round": lambda: pg.merge(X[:1] + 2**62, X[:1] / 2),
    "outside the range": lambda: pg.merge(np.array(["2500"], "M8[D]"), X[:1].astype("M8[ns]")),
    "overlap each other": lambda: pg.copy((X, X), out=(np.zeros(3),) * 2),
    "1 argument": lambda: pg.copy_if((X, X), lambda a, b: a > b),
    "f must be": lambda: pg.transform(X, abs),
    "pred must be": lambda: pg.copy_if(X, X > 2),
    "unknown op": lambda: pg.reduce(X, "mean"),
    "an exclusive scan": lambda: pg.scan(X, lambda a, b: a + b, exclusive=True),
    "an empty input": lambda: pg.reduce(X[:0], "max"),
    "a captured array": lambda: pg.transform(lambda i: X[i], X),
    "does not fit in": lambda: pg.transform(lambda v: v + 1000, X.astype(np.int8)),
    "pass numbers": lambda: pg.sort(["b", "a"]),
    "masked arrays": lambda: pg.reduce(np.ma.masked_less(X, 2)),
    "nullable column": lambda: pg.reduce(nullable()),
    "no Dask array": lambda: pg.sort(lazy()),
    "computed silently": lambda: pg.reduce([lazy()]),
    "takes no out": lambda: pg.scan(lazy(), out=X.copy()),
    "sizes are unknown": lambda: pg.saxpy(2, lazy()[lazy() > 1], X),
    "do not match": lambda: pg.saxpy(2, lazy()[lazy() > 1], lazy()[lazy() > 3]).compute(),
    "the length": lambda: pg.argmin(lazy().rechunk(2).map_blocks(np.repeat, 2)).compute(),
    "says that it is": lambda: pg.copy(lazy().map_blocks(np.sqrt, dtype=int)).compute(),
    "must have one dimension": lambda: pg.unique(np.eye(2)),
    "do not broadcast": lambda: pg.saxpy(2, X, X[:2]),
    "on a pg.Array": lambda: np.subtract.reduce(pg.to_device(X)),
    "cannot cast": lambda: pg.saxpy(0.5, X, X, out=X.copy()),
    "only device arrays": lambda: recorded(lambda x: x + X),
    "runs nothing": lambda: recorded(np.asarray),
    "cannot be recorded": lambda: recorded(pg.unique),
    "no values yet": lambda: np.asarray(recorded(pg.scan)),
    "nothing else holds": rebinding,
    "its own ends": lambda: recorded(pg.histogram),
    "generator with state": lambda: pg.transform(lambda v: v + np.random.random(), X),
    "longest possible": lambda: pg.unique(X, out=X[:2].copy()),
}
# These need a machine that lacks something, so they are looked for in the source.
FAULTS = (
    "cannot be loaded",
    "no usable GPU",
    "all left out",
    "graph capture",
    "NVRTC is missing",
    "OpenCL finds no device",
    "was forked",
    "has no float64",
    "largest buffer",
)


@cache
def raised_in_the_source():
    """Each exception with a written message, as `Error: message`."""
    paths = (*ROOT.glob("backends/**/*.py"), ROOT / "parallgo/device/registry.py")
    return [
        f"{ast.unparse(node.func)}: {ast.unparse(node.args[0])}"
        for path in paths
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("Error") and node.args
    ]


@pytest.mark.parametrize(
    ("message", "error"), rows(DOCS / "troubleshooting.md", r"`(.*?)` \| `(\w+)`")
)
def test_troubleshooting(message, error):
    pattern = ".+".join(map(re.escape, message.split("…")))
    (words,) = (words for words in (*MISTAKES, *FAULTS) if words in message)
    if words in FAULTS:
        assert any(re.match(f"{error}: .*{pattern}", line) for line in raised_in_the_source())
    else:
        with pytest.raises(Exception, match=pattern) as raised:
            MISTAKES[words]()
        assert error in [kind.__name__ for kind in raised.type.__mro__]
