"""The kernel cache costs time at worst, and never a result."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from parallgo.base import kernel_cache
from processes import output_of


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PARALLGO_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_binary_is_built_once_for_each_key(folder):
    assert kernel_cache.fetch(("source", "-O2"), lambda: b"first") == b"first"
    assert kernel_cache.fetch(("source", "-O2"), lambda: b"second") == b"first"
    assert kernel_cache.fetch(("source", "-O3"), lambda: b"third") == b"third"
    assert len(list(folder.iterdir())) == 2


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:-1] + b"?"])
def test_a_damaged_file_is_built_again(folder, damage):
    kernel_cache.fetch(("key",), lambda: b"binary")
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert kernel_cache.fetch(("key",), lambda: b"rebuilt") == b"rebuilt"
    assert kernel_cache.fetch(("key",), lambda: b"again") == b"rebuilt"


def test_a_cache_that_cannot_be_written(folder):
    folder.write_text("a file where the folder should be")
    assert kernel_cache.fetch(("key",), lambda: b"binary") == b"binary"


@pytest.mark.slow
def test_racing_processes_fill_it_and_a_later_one_builds_nothing(backend, folder):
    program = f'print(pg.transform(lambda v: v * 3, [1, 2], backend="{backend}"))'
    with ThreadPoolExecutor(2) as racers:
        assert list(racers.map(output_of, [program] * 2)) == ["[3 6]"] * 2
    stored = {path: path.stat().st_mtime_ns for path in folder.iterdir()}
    assert stored
    assert output_of(program) == "[3 6]"
    assert {path: path.stat().st_mtime_ns for path in folder.iterdir()} == stored


@pytest.mark.slow
def test_the_drivers_compile_without_numbas_numpy_and_leave_numba_as_it_was(folder):
    program = """
        import sys, numba
        x = np.arange(10**6)[::-1]
        print(pg.reduce(x) == x.sum(), pg.sort(x)[1], "numba.np.arraymath" in sys.modules)
        print(numba.njit(lambda a: min(a.sum(), 2.5))(np.ones(3)))
    """
    printed = output_of(program, PARALLGO_BACKEND="cpu", NUMBA_NUM_THREADS=2)
    assert printed.split() == ["True", "1", "False", "2.5"]


def test_the_least_recently_used_files_make_room(folder, monkeypatch):
    monkeypatch.setattr(kernel_cache, "MOST_BYTES", 64_000)
    kernel_cache.store(("favourite",), b"kept")
    (folder / "a note").write_bytes(bytes(10**5))
    for k in range(300):
        kernel_cache.store((k,), bytes(1000))
        assert kernel_cache.load(("favourite",)) == b"kept"
    assert kernel_cache.load((0,)) is None
    assert 10**5 + 32_000 < sum(path.stat().st_size for path in folder.iterdir()) <= 10**5 + 64_000


@pytest.mark.parametrize("mode", [0o775, 0o757, 0o1777])
@pytest.mark.parametrize("is_folder", [True, False])
def test_nothing_is_loaded_that_another_user_can_write(folder, mode, is_folder):
    kernel_cache.store(("key",), b"doubtful")
    (folder if is_folder else next(folder.iterdir())).chmod(mode)
    assert kernel_cache.fetch(("key",), lambda: b"rebuilt") == b"rebuilt"
    assert kernel_cache.fetch(("key",), lambda: b"again") == b"rebuilt"
    if is_folder:
        (folder / f"user-{os.geteuid()}").chmod(mode)
        assert kernel_cache.fetch(("key",), lambda: b"unstored") == b"unstored"


def test_nothing_is_loaded_that_another_user_owns(folder, monkeypatch):
    kernel_cache.store(("key",), b"theirs")
    if os.geteuid():
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    else:
        os.chown(next(folder.iterdir()), 1, -1)
    assert kernel_cache.load(("key",)) is None


def test_a_lax_umask_does_not_spoil_it(folder):
    usual = os.umask(0)
    try:
        kernel_cache.store(("key",), b"binary")
    finally:
        os.umask(usual)
    assert kernel_cache.load(("key",)) == b"binary"
