"""What `"auto"` chooses for host arrays, and what `explain` says of it."""

import math

import numpy as np
import pytest

import parallgo as pg
from conftest import available
from parallgo.auto import choice, estimates, rates
from parallgo.auto.rates import Rates
from parallgo.cli import main
from parallgo.device import registry
from processes import output_of
from reference import assert_same_bits


class Machine:
    """OpenCL's device stands in for a GPU, and calls take the times that the test sets."""

    def __init__(self, monkeypatch):
        self.gpu = registry.for_new_arrays(available("opencl")).device
        self.cpu = registry.for_new_arrays("cpu").device
        self.seconds, self.ran, self.now = {self.cpu: 0.1, self.gpu: 0.01}, [], 0.0
        known = {self.cpu: Rates(1e-6, 1e10, 1e9), self.gpu: Rates(1e-4, 5e9, 1e12)}
        run = choice.DeviceChoice._run

        def recorded(choice, device, *state):
            self.ran.append(device)
            return run(choice, device, *state)

        def clock():
            self.now += self.seconds[self.ran[-1]]
            return self.now

        monkeypatch.setattr(rates, "_known", known)
        monkeypatch.setattr(registry, "default_gpu", lambda: self.gpu)
        monkeypatch.setattr(registry, "has_looked_for_gpu", lambda: True)
        monkeypatch.setattr(choice, "_forgone_seconds", [0.0])
        monkeypatch.setattr(choice, "perf_counter", clock)
        monkeypatch.setattr(choice.DeviceChoice, "_run", recorded)


@pytest.fixture
def machine(monkeypatch):
    return Machine(monkeypatch)


@pytest.fixture
def x(rng):
    return rng.random(500_000, "f4")


def chain(v):
    return math.cos(math.sin(v))


def looping(v):
    while v < 1000:
        v = v * 1.5 + 1
    return v


def test_a_setup_is_paid_once_the_losses_add_up_to_it(machine, x):
    def own(v):
        return chain(v) + 1

    expected = pg.transform(own, x, backend="cpu")
    plan = pg.explain(pg.transform, own, x)
    assert plan.device == machine.cpu and "not yet added up" in plan.reason
    for _ in range(12):
        assert_same_bits(pg.transform(own, x), expected)
    switch = machine.ran.index(machine.gpu)
    assert abs(switch - estimates.COMPILE / 0.1) <= 1 and set(machine.ran[switch:]) == {machine.gpu}
    plan = pg.explain(pg.transform, own, x)
    assert plan.device == machine.gpu and "element_of" in plan.source
    assert {each.device: each.seconds for each in plan.estimates}[machine.gpu] == pytest.approx(
        0.01
    )
    assert all(device.id in str(plan) for device in pg.devices())


def test_a_device_that_turns_out_slower_is_left(machine, x):
    pg.transform(chain, x, backend=machine.gpu)
    machine.seconds[machine.gpu] = 0.3
    for _ in range(8):
        pg.transform(chain, x)
    assert machine.ran[0] == machine.gpu and machine.ran[-3:] == [machine.cpu] * 3


def test_a_cpu_that_is_quicker_than_its_estimate_is_found(machine, x):
    pg.transform(chain, x, backend=machine.gpu)
    machine.seconds[machine.cpu] = 0.003
    for _ in range(30):
        pg.transform(chain, x)
    assert machine.ran[0] == machine.gpu and machine.ran[-3:] == [machine.cpu] * 3


def test_the_slower_device_gets_a_rare_turn(machine, x):
    pg.transform(chain, x, backend=machine.gpu)
    machine.seconds[machine.cpu] = 0.012
    for _ in range(100):
        pg.transform(chain, x)
    assert 3 <= machine.ran.count(machine.cpu) <= 4


def test_a_long_loop_on_the_gpu_does_not_send_a_call_to_the_cpu(machine, x):
    pg.transform(looping, x, backend=machine.gpu)
    machine.seconds = {machine.cpu: 100, machine.gpu: 1}
    for _ in range(8):
        pg.transform(looping, x)
    assert machine.cpu not in machine.ran


def test_a_long_loop_is_worth_a_slow_transfer(machine, x):
    rates._known[machine.gpu] = Rates(1e-4, 1e7, 1e12)
    machine.seconds = {machine.cpu: 100, machine.gpu: 1}
    for _ in range(4):
        pg.transform(looping, x)
    assert machine.ran[0] == machine.cpu and machine.ran[-1] == machine.gpu


def test_what_stays_on_the_cpu(machine, x):
    choice._forgone_seconds[0] = 1e9
    for call, reason in (
        ((pg.transform, chain, x[:100]), "this small"),
        ((pg.saxpy, 2.0, *[np.resize(x, 10**7)] * 2), "no quicker"),
    ):
        plan = pg.explain(*call)
        assert plan.device == machine.cpu and reason in plan.reason
        call[0](*call[1:])
    assert machine.gpu not in machine.ran


@pytest.mark.parametrize("fault", ["is_exact", "has_float64", "limit"])
def test_a_device_that_cannot_give_the_result_is_left_out(machine, monkeypatch, x, fault):
    choice._forgone_seconds[0], runtime = 1e9, registry.runtime(machine.gpu)
    monkeypatch.setattr(runtime.pool if fault == "limit" else runtime, fault, 0)
    call = (
        (pg.sort, x) if fault == "limit" else (pg.transform, lambda v: chain(v) - 2, x.astype("f8"))
    )
    assert_same_bits(call[0](*call[1:]), call[0](*call[1:], backend="cpu"))
    plan = pg.explain(*call)
    assert machine.ran[-1] == plan.device == machine.cpu and "left out" in plan.reason


def test_small_calls_load_no_driver():
    program = """
        import sys
        x = np.ones(10**5, "f4")
        for _ in range(3000):
            pg.scan(x), pg.reduce(x)
        pg.sort(x), pg.reduce(np.ones(10**7)), pg.find_if(range(10**15), lambda n: n > 9)
        print(pg.explain(pg.reduce, x).device.id, {"cupy", "pyopencl"} & set(sys.modules))
    """
    assert output_of(program) == "cpu:0 set()"


def test_measured_rates_are_kept(monkeypatch, tmp_path, capsys):
    cpu = registry.for_new_arrays("cpu").device
    monkeypatch.setenv("PARALLGO_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(rates, "_known", {})
    monkeypatch.setattr(registry, "TABLE", {"cpu": registry.TABLE["cpu"]})
    assert not rates.of(cpu).is_measured
    assert main(["info", "--measure"]) == 0 and "GB/s" in capsys.readouterr().out
    measured = rates._known.pop(cpu)
    assert rates.of(cpu) == measured and measured.is_measured


def test_a_real_gpu_takes_work_that_is_long_enough():
    available("cuda")
    program = """
        def escape(c):
            x, turns = c, 0
            while turns < 20_000 and x < 2:
                x, turns = x * x * 0.25 + c, turns + 1
            return x
        x = np.random.default_rng(0).random(2 * 10**6, "f4")
        results = {pg.transform(escape, x).tobytes() for _ in range(30)}
        print(len(results), pg.explain(pg.transform, escape, x).device.id)
    """
    assert output_of(program, NUMBA_NUM_THREADS=2) == "1 cuda:0"


def test_a_backend_alone_means_its_librarys_current_device(monkeypatch):
    available("opencl")
    program = """
        import parallgo_opencl
        x = np.ones(9)
        for number in (1, 0, 1):
            parallgo_opencl.current = lambda: number
            before = pg.pool(f"opencl:{number}").stats()
            pg.reduce(x, backend="opencl")
            used = pg.pool(f"opencl:{number}").stats() != before
            print(pg.empty(1, backend="opencl").device.id, used)
    """
    printed = output_of(program, POCL_DEVICES="pthread pthread").split()
    assert printed == ["opencl:1", "True", "opencl:0", "True", "opencl:1", "True"]
