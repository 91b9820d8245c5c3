import os
from collections import Counter

import numpy as np
import pytest

import parallgo as pg
from parallgo.device import registry
from parallgo.dispatch.cache import PLANS

# What must be there, where a run would skip it: backends, `oclgrind`, `nvrtc`, `peers`, `variants`.
REQUIRED = os.environ.get("PARALLGO_TEST_REQUIRE", "").split()
# PoCL would compile each kernel a second time for its launch. The demo and asv still let it.
os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")


def required(name, is_present, reason):
    if not is_present:
        (pytest.fail if name in REQUIRED else pytest.skip)(reason)


def available(name):
    try:
        registry.devices_of(name)
    except pg.BackendUnavailableError as error:
        required(name, False, str(error))
    return name


def spare_a_slow_compiler(backend, is_variant):
    """PoCL takes a second for each kernel, so it runs only some variants of the longest tests."""
    is_slow = backend == "opencl" and pg.empty(0, backend=backend).device.kind == "cpu"
    if is_variant and is_slow and "variants" not in REQUIRED:
        pytest.skip("a variant that is slow to compile; PARALLGO_TEST_REQUIRE=variants runs it")


def pytest_terminal_summary(terminalreporter):
    reasons = Counter(report.longrepr[2] for report in terminalreporter.stats.get("skipped", []))
    for reason, count in reasons.items():
        terminalreporter.write_line(f"{count} x {reason}")


def is_left_out(item, marker):
    return item.get_closest_marker(marker) and not item.config.option.markexpr


def pytest_runtest_setup(item):
    if is_left_out(item, "slow") and "variants" not in REQUIRED:
        pytest.skip("a slow test; -m slow runs it")


def chosen_backend(request, name):
    spare_a_slow_compiler(available(name), is_left_out(request.node, "slow_on_pocl"))
    return name


@pytest.fixture(params=["cpu", "opencl", "cuda"])
def backend(request):
    return chosen_backend(request, request.param)


@pytest.fixture(params=["cpu", "cuda"])
def quick_backend(request):
    """The default backend, for tests with more kernels than PoCL compiles in good time."""
    with pg.use(available(request.param)):
        yield


@pytest.fixture
def monkeypatch(monkeypatch):
    """Plans depend on what tests patch, so none is carried into such a test or out of it."""
    PLANS.clear()
    yield monkeypatch
    PLANS.clear()


@pytest.fixture
def rng():
    return np.random.default_rng(20261225)
