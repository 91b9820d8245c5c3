"""Each OpenCL driver gives the right bits, or is left out with a reason."""

from types import SimpleNamespace

import numpy as np
import pytest

import parallgo as pg
import reference
from conftest import available, required
from parallgo.cli import main
from parallgo.device import registry
from reference import assert_same_bits, random_array

cl = pytest.importorskip("pyopencl")
POCL = "OpenCL 3.0 PoCL HSTR: pthread-{}-unknown-linux-gnu-{}"


class Native:
    """What PyOpenCL tells of a device."""

    available = compiler_available = True
    version, profile, extensions = "OpenCL 3.0 ", "FULL_PROFILE", ""

    def __init__(self, name, kind="GPU", **others):
        vars(self).update(others, name=name, type=getattr(cl.device_type, kind))


@pytest.fixture
def install(monkeypatch):
    """Replaces the machine's platforms with one that has the given devices, and an empty one."""
    backend = registry.load("opencl")

    def forget():
        for answers in (backend._listed, backend._found):
            answers.cache_clear()
        for answers in (registry.devices_of, registry._gpu_backend):
            answers.cache_clear()

    def only(*devices):
        full = SimpleNamespace(name="Full", get_devices=lambda: devices)
        empty = SimpleNamespace(name="Empty", get_devices=list)
        monkeypatch.setattr(cl, "get_platforms", lambda: [empty, full])
        forget()

    monkeypatch.setattr(registry, "_loaded", dict(registry._loaded))
    monkeypatch.setattr(registry, "_ACCELERATORS", ("opencl",))
    yield only
    forget()


def test_an_accelerator_is_never_the_default(install):
    emulator, processor = Native("emulator", "ACCELERATOR"), Native("processor", "CPU")
    install(emulator, processor)
    assert registry.default_gpu() is None
    assert [device.name for device in registry.devices_of("opencl")] == ["processor", "emulator"]
    install(emulator, processor, Native("card"))
    assert registry.default_gpu().name == "card"


@pytest.mark.parametrize(
    ("device", "reason"),
    [
        (Native("llvmpipe (LLVM 15.0.6, 256 bits)", "CPU"), "ends a loop after 65,535 turns"),
        (Native("old", version="OpenCL 1.1 Mesa 22.3.6"), "need OpenCL 1.2"),
        (Native("small", profile="EMBEDDED_PROFILE"), "no 64-bit integers"),
        (Native("board", "ACCELERATOR", compiler_available=False), "no compiler"),
        (Native("busy", available=False), "not available"),
        (Native("Zen 5", "CPU", version=POCL.format("x86_64", "generic")), "too old to compile"),
    ],
)
def test_a_device_that_cannot_work_is_left_out_with_its_reason(install, capsys, device, reason):
    install(device, Native("card"))
    assert [found.name for found in registry.devices_of("opencl")] == ["card"]
    assert main(["info"]) == 0
    empty, own = (line for line in capsys.readouterr().out.splitlines() if "opencl    left" in line)
    assert "Empty: the platform has no device" in empty
    assert device.name in own and reason in own
    install(device)
    with pytest.raises(pg.BackendUnavailableError, match=reason):
        pg.reduce([1], backend="opencl")


@pytest.mark.parametrize("target", [("x86_64", "znver3"), ("aarch64", "generic")])
def test_a_pocl_that_can_compile_is_kept(install, target):
    install(Native("processor", "CPU", version=POCL.format(*target)))
    assert [found.name for found in registry.devices_of("opencl")] == ["processor"]


def test_intels_cpu_driver_is_the_one_under_test():
    device = pg.empty(0, backend=available("opencl")).device
    platform = registry.load("opencl").native_device(device).platform
    is_intels = platform.name == "Intel(R) OpenCL"
    required("intel", is_intels, "the OpenCL device is not Intel's CPU driver")
    assert device.kind == "cpu"


def test_a_long_fold_of_subtrees_keeps_its_order(backend, rng):
    """A length of all ones leaves the most subtrees. Another order often gives the same sum."""
    for length in (4095, 32_767, 65_535):
        for x in random_array(rng, (20, length), "f8"):
            assert_same_bits(pg.reduce(x, backend=backend), reference.tree(x, np.add)[0])


def test_a_generated_loop_keeps_its_order(rng):
    """Each segment is folded in such a loop."""
    x, offsets = random_array(rng, 65_535, "f8"), np.arange(0, 65_535, 100)
    totals = pg.segmented_reduce(x, offsets, backend=available("opencl"))
    assert_same_bits(totals, pg.segmented_reduce(x, offsets, backend="cpu"))


def test_declared_padding_changes_no_layout(monkeypatch):
    """Only Mesa needs it declared. The host packs `Params` and sizes the scratch the same way."""
    drivers = registry.load(available("opencl")).drivers
    options = drivers.build_options
    monkeypatch.setattr(drivers, "build_options", lambda d: [*options(d), "-DIGNORES_PADDING"])
    x, step = np.arange(200_000), np.int16(3)
    call = (lambda v: (v + step, np.uint8(v)), x)
    source = pg.explain(pg.transform_reduce, *call, op="max", backend="opencl").source
    assert "u8 m1; PADDING(7) } Element" in source
    assert pg.transform_reduce(*call, op="max", backend="opencl") == (200_002, 255)


@pytest.mark.filterwarnings("error")
def test_compiler_output_is_shown_only_when_the_build_fails(monkeypatch):
    runtime = registry.for_new_arrays(available("opencl"))
    monkeypatch.setattr(registry.load("opencl").drivers, "build_options", lambda device: [])
    runtime.build("#warning chatter\nkernel void idle(long x) {}", 0)
    with pytest.raises(cl.Error, match="missing_name"):
        runtime.build("kernel void idle(long x) { missing_name; }", 0)
