"""The GPU kernels where there is no GPU: emulated, on a CPU device, or only compiled."""

import itertools
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import parallgo as pg
import reference
from conftest import available, required, spare_a_slow_compiler
from order_probes import subtract
from parallgo.device import registry
from parallgo.ir.graph import INDEX, Node
from parallgo.ir.kernel import Kernel, flat
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Accumulate, Map, Merge, Reduce, Scan, SegmentedSort, Sort
from parallgo.lowering import linking, lower
from parallgo_gpu import accumulate, segment_tuning, tuning
from parallgo_gpu.program import PROGRAMS, GpuProgram
from processes import output_of
from reference import assert_same_bits, random_array

IMPORT = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parent)!r})
from gpu_workout import count_and_sort, stream, work_out
"""


@pytest.mark.parametrize(
    ("most_threads", "lengths", "counted"),
    [(256, (1, 300, 4097, 70_000), 25_000), (24, (700,), 700), (1, (1, 700), 700)],
)
@pytest.mark.slow
def test_the_portable_kernels_have_no_races(tmp_path, most_threads, lengths, counted):
    available("opencl")
    required("oclgrind", shutil.which("oclgrind"), "oclgrind is not installed")
    log = tmp_path / "log"
    checks = ["--data-races", "--uniform-writes", "--check-api"]
    launcher = ["oclgrind", *checks, "--max-wgsize", str(most_threads), "--log", str(log)]
    program = IMPORT + f"work_out('opencl', {lengths}); count_and_sort('opencl', [21, {counted}])"
    if most_threads > 32:
        program += "; stream('opencl')"
    program += "; print(pg.empty(0, backend='opencl').device)"
    assert "Oclgrind" in output_of(program, launcher)
    assert log.read_text() == ""


def test_the_portable_kernels_on_a_real_device():
    spare_a_slow_compiler(available("opencl"), True)
    program = IMPORT + f"work_out('{available('opencl')}', (4096, 1_100_001)); print('same bits')"
    assert output_of(program, PARALLGO_OPENCL_KERNELS="portable") == "same bits"


def test_float64_is_refused_only_where_it_is_needed(monkeypatch):
    monkeypatch.setattr(registry.for_new_arrays(available("opencl")), "has_float64", False)
    x, rate = np.ones(3, "f4"), 0.25
    assert pg.transform(lambda v: (1 - rate) * v / 2.0, x, backend="opencl")[0] == 0.375
    with pytest.raises(TypeError, match="no float64"):
        pg.transform(lambda v: v - 1.25, x.astype("f8"), backend="opencl")


@pytest.mark.slow
def test_nvrtc_compiles_every_tuning_policy(monkeypatch):
    try:
        from parallgo_cuda import compiler

        compiler.nvrtc.getVersion()
    except (ImportError, RuntimeError) as error:
        required("nvrtc", False, f"CuPy or NVRTC is not installed: {error}")
    kernels, assemble = [], lower.lowered
    monkeypatch.setattr(lower, "lowered", lambda *a: kernels.append(assemble(*a)) or kernels[-1])
    x, table, salt = np.ones(9, "f4"), np.arange(9), np.int8(3)

    def pair(v, i):
        return v > 0, table[i] // salt

    pg.explain(pg.transform, lambda v, i: pair(v, i), x, range(9))
    pg.explain(pg.transform_reduce, lambda v, i: pair(v, i), x, range(9))
    pg.explain(pg.transform_scan, lambda v: v * 3, x)
    pg.explain(pg.transform_scan, lambda v, i: pair(v, i), x[::-1], range(9), op="max")
    assert len(kernels) == 4
    device = SimpleNamespace(
        has_float64=True, has_warps=True, has_cores=False, prefetch_bytes=2**23
    )
    for kernel in kernels:
        program = GpuProgram(device, kernel)
        folds = [tuning.single_pass, tuning.staged, tuning.columns, tuning.staged_columns]
        folds.append(tuning.small_tiles)
        if type(kernel.primitive) is Reduce:
            folds += [tuning.short_rows, tuning.warp_per_row, tuning.column_teams]
        for policy in [tuning.gpu_map] if type(kernel.primitive) is Map else folds:
            binary = compiler.compiled(program.whole_source(policy(kernel)), 75)
            assert binary.startswith(b"\x7fELF")
    kernels.clear()
    pg.explain(pg.reduce_by_key, x, (x, x > 0))
    pg.explain(pg.copy_if, x, bool, stencil=table)
    pg.explain(pg.argsort, np.ones((2, 9)))
    pg.explain(pg.segmented_sort, x, [0, 9])
    pg.explain(pg.sort_by_key, x.astype("u2"), (x, x > 0))
    pg.explain(pg.histogram, x.astype("i2")[::2])
    pg.explain(pg.scatter, (x, table), table, (x.copy(), table.copy()), ("sum", "max"))
    cpu = registry.for_new_arrays("cpu")
    monkeypatch.setattr(cpu, "merge_partition", lambda *_: 100)
    monkeypatch.setattr(cpu, "compile", lambda kernel: GpuProgram(device, kernel))
    pg.explain(pg.merge, x.astype("f2"), range(3))
    pg.explain(pg.set_union, (x, range(9)), (x.astype("i1"), x[::-1]))
    policies = {
        Scan: [tuning.single_pass],
        Sort: [
            tuning.enumeration_sort,
            tuning.onesweep,
            lambda kernel: tuning.radix_sort(kernel, 256, True),
        ],
        Accumulate: [
            lambda kernel: accumulate.all_bins(kernel, 256),
            lambda kernel: accumulate.cached_bins(kernel, 256),
        ],
        SegmentedSort: [
            segment_tuning.short_segments,
            lambda kernel: segment_tuning.segmented_sort(kernel, True, False),
        ],
        Merge: [tuning.merge],
    }
    assert {type(kernel.primitive) for kernel in kernels} == {*policies, Map, Reduce}
    for kernel in kernels:
        program = PROGRAMS.get(type(kernel.primitive), GpuProgram)(device, kernel)
        for policy in policies.get(type(kernel.primitive), ()):
            assert compiler.compiled(program.whole_source(policy(kernel)), 75)[:4] == b"\x7fELF"
    linking.compiled.cache_clear()


def test_a_module_is_built_once_and_blocks_no_other():
    builds, has_started, may_finish = [], threading.Event(), threading.Event()

    def build(source, registers):
        builds.append(source)
        if not has_started.is_set():
            has_started.set()
            assert may_finish.wait(20)
        return SimpleNamespace(most_threads=256, launcher=lambda *_: print)

    device = SimpleNamespace(has_float64=True, has_warps=False, prefetch_bytes=0, build=build)
    slow, other = (GpuProgram(device, Kernel(Map((INDEX,)), (), ())) for _ in range(2))
    with ThreadPoolExecutor(3) as pool:
        waiting = [pool.submit(slow.bind, flat(length)) for length in (1, 2, 3)]
        assert has_started.wait(20)
        other.bind(flat(1))
        may_finish.set()
        assert all(future.result() for future in waiting)
    assert len(builds) == 2


@pytest.mark.parametrize(
    ("members", "shape"), [(8, (9000, 2)), (12, (9000, 2)), (31, 9000), (61, 9000)]
)
def test_wide_elements_fit_a_gpus_shared_memory(members, shape, monkeypatch):
    monkeypatch.setattr("parallgo.planning.splitting.MOST_UNSPLIT_MEMBERS", members + 1)
    x = np.ones(shape)
    with pg.use(available("cuda")):
        assert_same_bits(pg.scan((x,) * members, axis=0)[-1], x.cumsum(0))
        assert_same_bits(pg.reduce((x,) * members, axis=0)[-1], x.sum(0))
        if x.ndim == 1:
            assert pg.reduce_by_key(x, (x,) * members)[1][-1].tolist() == [9000]


@pytest.fixture(params=["cuda", "opencl"])
def nvidia(request):
    """The default backend, on a GPU that runs the kernels for warps."""
    if not registry.for_new_arrays(available(request.param)).has_warps:
        pytest.skip("the device is not NVIDIA's")
    with pg.use(request.param):
        yield


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16", "i1"])
def test_warps_reduce_rows_of_any_length(nvidia, rng, dtype):
    """Around each power of two, with the rows aligned or not, and with the last group not full."""
    lengths = {(1 << bit) + gap for bit in range(16) for gap in (-4, -1, 0, 1, 4)}
    for length, skipped in itertools.product(sorted(n for n in lengths if n > 0), (0, 1)):
        x = random_array(rng, (3 + 9000 // length) * length + skipped, dtype)
        rows, resident = (each[skipped:].reshape(-1, length) for each in (x, pg.to_device(x)))
        assert_same_bits(pg.reduce(resident, subtract, axis=1), reference.tree(rows.T, subtract)[0])
        assert_same_bits(pg.argmax(resident, axis=1), rows.argmax(1))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_warps_fold_few_columns(nvidia, rng, dtype):
    for shape in itertools.product((1, 3), (3, 511, 2048, 4099, 70_001), (2, 3, 7, 16, 31)):
        x = random_array(rng, shape, dtype)
        lines = np.moveaxis(x, 1, 0)
        assert_same_bits(pg.reduce(x, subtract, axis=1), reference.tree(lines, subtract)[0])
        assert_same_bits(pg.argmax(x, axis=1), x.argmax(1))
        assert_same_bits(pg.scan(x, axis=1), np.moveaxis(reference.prefix_sum(lines), 0, 1))


def test_warps_pass_no_padding_to_a_function(nvidia, rng):
    """A zero that stood for padding would index the table out of bounds."""
    table = np.arange(4)
    for shape in [*((7, length) for length in (1, 3, 6, 33, 130, 600, 1100, 5001)), (2, 5001, 3)]:
        x = rng.integers(9, 13, shape, "i4")
        found = pg.transform_reduce(
            lambda v: table[v - 9] + 9, x, op=lambda a, b: table[max(a, b) - 9] + 9, axis=1
        )
        assert_same_bits(found, x.max(1).astype(int))


@pytest.mark.parametrize("dtype", ["f4", "f8", "u1"])
def test_warps_read_runs_of_strided_arrays(nvidia, rng, dtype):
    x = random_array(rng, (7, 50, 128), dtype)
    resident = pg.to_device(x)
    for cut in (np.s_[:96], np.s_[1:-2], np.s_[:3], np.s_[::-3]):
        view, expected = resident[:, 1:, cut], x[:, 1:, cut]
        flat_view = expected.ravel()
        assert_same_bits(pg.reduce(view, subtract), reference.tree(flat_view, subtract)[0])
        assert_same_bits(pg.scan(view, subtract), reference.tree_scan(flat_view, subtract))
        assert_same_bits(pg.transform(subtract, view, view[:, :, :1]), expected - expected[..., :1])
        assert_same_bits(pg.argmin(view, axis=2), expected.argmin(2))


@pytest.mark.parametrize("dtype", ["f8", "u1"])
def test_an_enumeration_sort_is_stable_in_place(nvidia, rng, dtype):
    for length in (1, 7, 8, 9, 1000, 4096, 4097):
        keys = rng.choice(random_array(rng, 1 + length // 3, dtype), length)
        both = pg.to_device(keys), pg.to_device(np.arange(length))
        pg.sort_by_key(*both, out=both)
        assert_same_bits(both[0], np.sort(keys))
        assert_same_bits(both[1], np.argsort(keys, kind="stable"))


def test_a_cpu_device_passes_no_vector_to_its_library():
    """Where the library is built for wider registers than the kernel, that gives wrong results."""
    available("opencl")
    from parallgo_opencl.cores.packs import PackStatements

    for dtype, op in itertools.product(map(np.dtype, "fd"), (Op.ABS, Op.SQRT, Op.FLOOR, Op.REM)):
        operands = [Node(Op.PARAM, dtype, literal=0)] * (2 if op is Op.REM else 1)
        body = PackStatements(SimpleNamespace(scalars=[]), ["x"])
        body.evaluate([Node(op, dtype, tuple(operands))])
        assert len(re.findall(r"\(v0\.s\w", body.lines[-1])) == 16
