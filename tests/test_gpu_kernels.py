"""The GPU kernels where there is no GPU: emulated, on a CPU device, or only compiled."""

import itertools
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import parallgo as pg
from conftest import available, required, spare_a_slow_compiler
from parallgo.device import registry
from parallgo.ir.graph import Node
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Bincount, Map, Merge, Reduce, Scan, Sort
from parallgo.lowering import lower
from processes import output_of
from reference import assert_same_bits

IMPORT = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parent)!r})
from gpu_workout import count_and_sort, stream, work_out
"""


@pytest.mark.parametrize(
    ("most_threads", "lengths", "counted"),
    [(256, (1, 300, 4097, 70_000), 25_000), (24, (700,), 700), (1, (1, 700), 700)],
)
def test_the_portable_kernels_have_no_races(tmp_path, most_threads, lengths, counted):
    available("opencl")
    required("oclgrind", shutil.which("oclgrind"), "oclgrind is not installed")
    log = tmp_path / "log"
    checks = ["--data-races", "--uniform-writes", "--check-api"]
    launcher = ["oclgrind", *checks, "--max-wgsize", str(most_threads), "--log", str(log)]
    program = IMPORT + f"work_out('opencl', {lengths}); count_and_sort('opencl', {[counted]})"
    program += "; stream('opencl')" * (most_threads > 32)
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


def test_nvrtc_compiles_every_family(monkeypatch):
    try:
        from parallgo_cuda import compiler
        from parallgo_gpu import tuning
        from parallgo_gpu.program import PROGRAMS, GpuProgram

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
    device = SimpleNamespace(has_float64=True, has_warps=True, has_cores=False, read_ahead=2**23)
    for kernel in kernels:
        program = GpuProgram(device, kernel)
        shapes = [tuning.one_pass, tuning.staged, tuning.serial, tuning.few_columns]
        shapes += [tuning.whole_rows] * (type(kernel.primitive) is Reduce)
        for family in [tuning.gpu_map] if type(kernel.primitive) is Map else shapes:
            binary = compiler.compiled(program.whole_source(family(kernel)), 75)
            assert binary.startswith(b"\x7fELF")
    kernels.clear()
    pg.explain(pg.reduce_by_key, x, (x, x > 0))
    pg.explain(pg.copy_if, x, bool, stencil=table)
    pg.explain(pg.sort_by_key, x.astype("u2"), (x, x > 0))
    pg.explain(pg.histogram, x.astype("i2")[::2])
    cpu = registry.for_new_arrays("cpu")
    monkeypatch.setattr(cpu, "merge_stretch", lambda *_: 100)
    monkeypatch.setattr(cpu, "compile", lambda kernel: GpuProgram(device, kernel))
    pg.explain(pg.merge, x.astype("f2"), range(3))
    pg.explain(pg.set_union, (x, range(9)), (x.astype("i1"), x[::-1]))
    families = {
        Scan: [tuning.one_pass],
        Sort: [tuning.radix_sweep, lambda kernel: tuning.radix_parts(kernel, 256, True)],
        Bincount: [lambda kernel: tuning.tally(kernel, 256)],
        Merge: [tuning.merge],
    }
    assert {type(kernel.primitive) for kernel in kernels} == {*families, Map, Reduce}
    for kernel in kernels:
        program = PROGRAMS.get(type(kernel.primitive), GpuProgram)(device, kernel)
        for family in families.get(type(kernel.primitive), ()):
            assert compiler.compiled(program.whole_source(family(kernel)), 75)[:4] == b"\x7fELF"
    lower.compiled.cache_clear()


@pytest.mark.parametrize(
    ("members", "shape"), [(8, (9000, 2)), (12, (9000, 2)), (31, 9000), (61, 9000)]
)
def test_wide_elements_fit_a_gpus_shared_memory(members, shape):
    x = np.ones(shape)
    with pg.use(available("cuda")):
        assert_same_bits(pg.scan((x,) * members, axis=0)[-1], x.cumsum(0))
        if x.ndim == 1:
            assert pg.reduce_by_key(x, (x,) * members)[1][-1].tolist() == [9000]


def test_a_cpu_device_passes_no_vector_to_its_library():
    """Where the library is built for wider registers than the kernel, that gives wrong results."""
    available("opencl")
    from parallgo_opencl.cores.packs import PackStatements

    for dtype, op in itertools.product(map(np.dtype, "fd"), (Op.ABS, Op.SQRT, Op.FLOOR, Op.REM)):
        operands = [Node(Op.PARAM, dtype, literal=0)] * (1 + (op is Op.REM))
        body = PackStatements(SimpleNamespace(scalars=[]), ["x"])
        body.evaluate([Node(op, dtype, tuple(operands))])
        assert len(re.findall(r"\(v0\.s\w", body.lines[-1])) == 16
