"""Which device a call runs on, and what a missing one says."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import parallgo as pg
from conftest import available
from parallgo.device import registry
from processes import output_of


def chosen(**options):
    return pg.explain(pg.reduce, [1.0], **options).device.backend


def test_every_way_to_name_a_device(backend):
    device = pg.empty(0, backend=backend).device
    assert device in pg.devices()
    assert backend in pg.backends()
    assert device.kind == max(d.kind for d in pg.devices() if d.backend == backend)
    for name in (backend.upper(), device.id, device):
        assert pg.explain(pg.reduce, [1.0], backend=name).device == device
    assert chosen(backend="Numba") == chosen(backend="auto") == "cpu"


def test_bad_names(backend):
    for name in ("metal", "cpu:x", "auto:0", ""):
        with pytest.raises(ValueError, match="cpu, opencl, cuda"):
            pg.reduce([1], backend=name)
    with pytest.raises(TypeError, match="not list"):
        pg.reduce([1], backend=["cpu"])
    with pytest.raises(pg.BackendUnavailableError, match=f"no device {backend}:99"):
        pg.reduce([1], backend=f"{backend}:99")


def test_a_device_keeps_its_number_when_another_is_left_out(monkeypatch):
    cards = [pg.Device(f"cuda:{k}", "cuda", "a card", "gpu") for k in (1, 2)]
    backend = SimpleNamespace(current=lambda: 2)
    monkeypatch.setattr(registry, "devices_of", lambda _: cards)
    monkeypatch.setattr(registry, "load", lambda _: backend)
    assert [registry._find("cuda", number) for number in (1, 2, None)] == [*cards, cards[1]]
    backend.current = lambda: 0
    assert registry._find("cuda", None) == cards[0]
    with pytest.raises(pg.BackendUnavailableError, match="no device cuda:0, only cuda:1, cuda:2"):
        registry._find("cuda", 0)


def test_use_comes_before_the_environment(monkeypatch):
    monkeypatch.setenv("PARALLGO_BACKEND", available("opencl"))
    assert chosen() == pg.empty(1).backend == "opencl"
    with pg.use("cpu"):
        assert chosen() == pg.empty(1).backend == "cpu"
        assert chosen(backend="opencl") == "opencl"
        assert pg.scan(pg.zeros(3, backend="opencl")).backend == "opencl"
    assert pg.reduce([1.0]) == 1
    monkeypatch.setenv("PARALLGO_BACKEND", "nonsense")
    with pytest.raises(ValueError, match="nonsense"):
        pg.reduce([1.0])


def test_use_belongs_to_a_thread_or_task():
    async def choose(name):
        with pg.use(name):
            await asyncio.sleep(0)
            return chosen()

    async def both():
        return await asyncio.gather(choose("opencl"), choose("cpu"))

    with pg.use(available("opencl")), ThreadPoolExecutor(1) as other:
        assert other.submit(chosen).result() == "cpu"
    assert asyncio.run(both()) == ["opencl", "cpu"]


def test_arrays_on_two_devices():
    here, there = pg.zeros(3, backend="cpu"), pg.zeros(3, backend=available("opencl"))
    for call in (
        lambda: pg.saxpy(1, here, there),
        lambda: pg.scan(here, out=there),
        lambda: pg.reduce(there, backend="cpu"),
    ):
        with pytest.raises(ValueError, match="to_device"):
            call()


def test_import_and_host_calls_load_only_what_they_need():
    program = """
        import sys
        heavy = ("numba", "pyopencl", "cupy", "parallgo_bench")
        def loaded(): print(*[m for m in heavy if m in sys.modules], "|")
        pg.synchronize()
        loaded()
        pg.reduce([1.0])
        loaded()
    """
    assert output_of(program).split() == ["|", "numba", "|"]


def test_a_missing_library_is_named_with_its_remedy():
    program = """
        import sys
        sys.modules["pyopencl"] = sys.modules["cupy"] = None
        print(pg.backends(), pg.empty(1).backend)
        for name in ("opencl", "cuda"):
            try:
                pg.reduce([1], backend=name)
            except pg.BackendUnavailableError as error:
                print(error)
    """
    usable, opencl, cuda = output_of(program).splitlines()
    assert usable == "['cpu'] cpu"
    assert "pip install pyopencl" in opencl
    assert 'pip install "cupy-cuda13x[ctk]"' in cuda


def test_the_interpreter_exits_with_work_in_flight(backend):
    program = f"""
        x = pg.to_device(np.ones(10**7, "f4"), "{backend}")
        results = [pg.scan(x) for _ in range(5)]
        print("queued")
    """
    assert output_of(program) == "queued"


def test_synchronize_waits_for_a_named_backend(backend):
    x = pg.scan(pg.to_device(np.ones(1000, "f4"), backend))
    pg.synchronize(backend)
    assert np.asarray(x)[-1] == 1000
    with pytest.raises(ValueError, match="unknown backend"):
        pg.synchronize("metal")


@pytest.mark.parametrize(
    "first",
    [
        "from parallgo import *; reduce",
        "assert 'scan' in dir(pg)",
        "import parallgo.device.array",
        "from parallgo.device import registry",
        "import parallgo_cpu",
        "assert pg.OperatorError and not hasattr(pg, '__main__')",
        "assert not hasattr(pg, 'no.such') and not hasattr(pg, 'nothing')",
    ],
)
def test_the_api_loads_whatever_is_used_first(first):
    program = f"""
        import sys
        assert "parallgo.public" not in sys.modules
        {first}
        print(all(callable(getattr(pg, name)) for name in pg.__all__))
    """
    assert output_of(program) == "True"
