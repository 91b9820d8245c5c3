import os
from collections import Counter

import numpy as np
import pytest

import parallgo as pg
from parallgo import registry

# What must be there, where a run would skip it: backends, `oclgrind`, `nvrtc` and `peers`.
REQUIRED = os.environ.get("PARALLGO_TEST_REQUIRE", "").split()


def required(name, is_present, reason):
    if not is_present:
        (pytest.fail if name in REQUIRED else pytest.skip)(reason)


def available(name):
    try:
        registry.devices_of(name)
    except pg.BackendUnavailableError as error:
        required(name, False, str(error))
    return name


def pytest_terminal_summary(terminalreporter):
    reasons = Counter(report.longrepr[2] for report in terminalreporter.stats.get("skipped", []))
    for reason, count in reasons.items():
        terminalreporter.write_line(f"{count} x {reason}")


@pytest.fixture(params=["cpu", "opencl", "cuda"])
def backend(request):
    return available(request.param)


@pytest.fixture(params=["cpu", "cuda"])
def quick_backend(request):
    """The default backend, for tests with more kernels than PoCL compiles in good time."""
    with pg.use(available(request.param)):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(20261225)
