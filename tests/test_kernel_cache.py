"""The kernel cache costs time at worst, and never a result."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from parallgo import kernel_cache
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


def test_racing_processes_fill_it_and_a_later_one_builds_nothing(backend, folder):
    program = f'print(pg.transform(lambda v: v * 3, [1, 2], backend="{backend}"))'
    with ThreadPoolExecutor(2) as racers:
        assert list(racers.map(output_of, [program] * 2)) == ["[3 6]"] * 2
    stored = {path: path.stat().st_mtime_ns for path in folder.iterdir()}
    assert stored
    assert output_of(program) == "[3 6]"
    assert {path: path.stat().st_mtime_ns for path in folder.iterdir()} == stored
