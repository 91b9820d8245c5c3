"""The GPU's radix select where there is no GPU: emulated, or only compiled."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest

import parallgo as pg
from conftest import available, required
from parallgo.ir.primitives import Select
from parallgo.lowering import lower
from parallgo_gpu import radix_select
from processes import output_of

pytestmark = pytest.mark.slow

WORKOUT = """
rng = np.random.default_rng(0)
for shape in [(3, 20), (2, 200), (2, 1500), (66_000,)]:
    for x in (rng.standard_normal(shape, "f4"), rng.choice(np.float32([0.0, -0.0]), shape)):
        k = shape[-1] // 2
        found = pg.kth_value(x, k, backend="opencl")
        assert found.tobytes() == np.sort(x, kind="stable")[..., k].tobytes()
print(pg.empty(0, backend="opencl").device)
"""


def test_it_has_no_races(tmp_path):
    available("opencl")
    required("oclgrind", shutil.which("oclgrind"), "oclgrind is not installed")
    log = tmp_path / "log"
    checks = ["--data-races", "--uniform-writes", "--max-wgsize", "128", "--log", str(log)]
    assert "Oclgrind" in output_of(WORKOUT, ["oclgrind", *checks])
    assert log.read_text() == ""


def test_nvrtc_compiles_it(monkeypatch):
    try:
        from parallgo_cuda import compiler

        compiler.nvrtc.getVersion()
    except (ImportError, RuntimeError) as error:
        required("nvrtc", False, f"CuPy or NVRTC is not installed: {error}")
    kernels, lowered = [], lower.lowered
    monkeypatch.setattr(lower, "lowered", lambda *a: kernels.append(lowered(*a)) or kernels[-1])
    pg.explain(pg.kth_value, (np.ones(9), np.ones(9, bool)), 5, backend="cpu")
    selects = [kernel for kernel in kernels if type(kernel.primitive) is Select]
    device = SimpleNamespace(has_float64=True, prefetch_bytes=0)
    tunings = (radix_select.long_lines, radix_select.short_lines)
    for kernel, tune in zip(selects, tunings, strict=True):
        source = radix_select.GpuSelectProgram(device, kernel).whole_source(tune(kernel, False))
        assert compiler.compiled(source, 75).startswith(b"\x7fELF")
