"""Another thread writes a call's arrays. The result may be anything, but stays inside `out`."""

import numpy as np
import pytest

import parallgo as pg
from conftest import available
from parallgo.transfer import pace
from parallgo.transfer.selection_stream import SelectionStream
from parallgo_gpu.base_program import BaseProgram
from processes import output_of

RACE = """
import threading
from contextlib import suppress

rng, N, MARGIN = np.random.default_rng(0), 300_000, 300_000

def race(call, first, second, turns=40, written="input"):
    '''`call(x, out)`, while one of the two alternates between these contents.'''
    x, padded = first.copy(), np.full(len(first) + 2 * MARGIN, 77, first.dtype)
    out, stop = padded[MARGIN:-MARGIN], threading.Event()
    out[:] = first
    call(x, out)

    def write():
        while not stop.is_set():
            for contents in (second, first):
                np.copyto(x if written == "input" else out, contents)

    writer = threading.Thread(target=write, daemon=True)
    writer.start()
    for _ in range(turns):
        with suppress(IndexError, ValueError):
            call(x, out)
    stop.set()
    writer.join()
    assert (padded[:MARGIN] == 77).all() and (padded[-MARGIN:] == 77).all()

wide, top = rng.integers(0, 2**63, N), np.full(N, 2**63 - 1)
zeros, ones, steps = np.zeros(N, int), np.ones(N, int), np.arange(N)
for n in (N, 100_000):
    race(lambda x, out: pg.sort(x, out=out), wide[:n], top[:n])
    race(lambda x, out: pg.sort(x, out=out), wide[:n], top[:n], written="out")
    race(lambda x, out: pg.sort(out, out=out), wide[:n], wide[:n] >> steps[:n] % 63, written="out")
for width in (20, 1000, 30_000):
    in_rows = lambda x, out: pg.sort(rows := out.reshape(-1, width), out=rows)
    race(in_rows, wide, wide >> steps % 63, turns=10, written="out")
race(lambda x, out: pg.segmented_sort(wide, x[::9], out=out), steps, wide, turns=10)
race(lambda x, out: pg.copy_if(x, bool, out=out), zeros, ones)
race(lambda x, out: pg.partition(x, bool, out=out), zeros, ones)
race(lambda x, out: pg.reduce_by_key(x, ones, out=(np.empty_like(x), out)), zeros, steps)
race(lambda x, out: pg.scatter(ones, x, out), steps, steps + N)
race(lambda x, out: pg.segmented_scan(ones, x, out=out), steps, wide)
race(lambda x, out: pg.segmented_reduce(ones, x), steps[:9999], wide[:9999], turns=400)
race(lambda x, out: pg.histogram(x, 9, range=(0, 9)), steps % 9, wide)
race(lambda x, out: pg.set_union(x[::2], x[1::2], out=out), steps, wide, turns=10)
for k in (100, 20_000):
    race(lambda x, out: pg.top_k(x, k, out=(out[:k], out[-k:])), steps, steps[::-1] * N)
race(lambda x, out: pg.kth_value(x, [N // 2], out=out[:1]), wide, top)
print("done")
"""


def test_the_cpu_stays_in_bounds_while_another_thread_writes():
    assert output_of(RACE, PARALLGO_BACKEND="cpu", NUMBA_NUM_THREADS=3) == "done"


def test_a_streamed_partition_stays_in_out_if_both_passes_keep_an_element(monkeypatch):
    x, padded, whole_pass = (
        np.ones(10**5, int),
        np.zeros(2 * 10**5, int),
        SelectionStream.__call__,
    )

    def then_overwrite(*arguments):
        whole_pass(*arguments)
        x.fill(0)

    monkeypatch.setattr(pace, "LONG_WORK", 0)
    monkeypatch.setattr(SelectionStream, "__call__", then_overwrite)
    pg.partition(x, bool, out=padded[: len(x)], backend="cpu")
    assert not x.any() and padded[: len(x)].all() and not padded[len(x) :].any()


@pytest.mark.parametrize("name", ["opencl", "cuda"])
@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_a_radix_pass_stays_in_bounds_if_its_keys_change_after_the_count(
    name, dtype, monkeypatch, rng
):
    """On NVIDIA's GPUs, the two types take the two kinds of pass."""
    n, launcher, targets = 50_001, BaseProgram.launcher, []

    def overwriting(program, policy, kernel, *rest):
        start, runtime = launcher(program, policy, kernel, *rest), program.runtime

        def launch(shift, counts, source, target):
            runtime.upload(source, np.full(n, np.iinfo(dtype).max, dtype))
            targets.append(pg.to_device(np.zeros(2 * n, dtype), name))
            start(shift, counts, source, targets[-1]._address)

        return launch if kernel == "scatter" else start

    x = pg.to_device(rng.integers(0, np.iinfo(dtype).max, n, dtype), available(name))
    monkeypatch.setattr(BaseProgram, "launcher", overwriting)
    pg.sort(x)
    assert len(targets) == x.dtype.itemsize
    for target in map(pg.to_host, targets):
        assert target[:n].any() and not target[n:].any()
