import os

import numpy as np
import pytest

import parallgo as pg
from parallgo import registry


def pytest_configure(config):
    for name in os.environ.get("PARALLGO_TEST_REQUIRE", "").split():
        try:
            registry.devices_of(name)
        except pg.BackendUnavailableError as error:
            raise pytest.UsageError(f"the {name} backend is required: {error}") from None


def available(name):
    try:
        registry.devices_of(name)
    except pg.BackendUnavailableError as error:
        pytest.skip(str(error))
    return name


@pytest.fixture(params=["cpu", "opencl", "cuda"])
def backend(request):
    return available(request.param)


@pytest.fixture
def rng():
    return np.random.default_rng(20261225)
