"""Results do not depend on the thread's floating-point mode, and calls leave it as it was."""

import ctypes
import platform
from contextlib import contextmanager

import numpy as np
import pytest

import parallgo as pg
from parallgo.base import float_mode
from processes import output_of
from reference import assert_same_bits

pytestmark = pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"),
    reason="the test sets the mode in x86-64 Linux's fenv_t",
)

# Bits of the MXCSR register, which is the last word of fenv_t. PyTorch sets the first two.
MODES = {
    "flush results": 0x8000,
    "flush operands": 0x0040,
    "down": 0x2000,
    "up": 0x4000,
    "toward zero": 0x6000,
}
TINY = 1e-310
SUBNORMALS = np.arange(1, 9) * TINY
THIRDS = np.arange(1, 9) / 3


def environment():
    ctypes.CDLL(None).fegetenv(words := (ctypes.c_uint32 * 8)())
    return words


@contextmanager
def mode(bits):
    usual, changed = environment(), environment()
    changed[7] |= bits
    ctypes.CDLL(None).fesetenv(changed)
    try:
        yield
        # The lowest six bits only record what has happened.
        assert environment()[7] >> 6 == changed[7] >> 6
    finally:
        ctypes.CDLL(None).fesetenv(usual)


@pytest.mark.parametrize("name", MODES)
@pytest.mark.slow_on_pocl
def test_results_are_those_of_the_default_mode(backend, name):
    tiny, three, narrow = TINY, 3.0, np.float32(1e-40)
    with mode(MODES[name]), pg.use(backend):
        assert float_mode.is_unusual()
        results = [
            pg.saxpy(0.1, SUBNORMALS, tiny),
            pg.saxpy(0.1, THIRDS, 0.7),
            pg.transform(lambda v: (v + tiny / three, v + 1 / three), SUBNORMALS),
            pg.histogram(SUBNORMALS, 3),
            pg.histogram(THIRDS, 7, range=(0.1, 2.9)),
            pg.to_host(pg.to_device([narrow, three])),
        ]
    expected = [
        0.1 * SUBNORMALS + tiny,
        0.1 * THIRDS + 0.7,
        (SUBNORMALS + tiny / three, SUBNORMALS + 1 / three),
        np.histogram(SUBNORMALS, 3),
        np.histogram(THIRDS, 7, range=(0.1, 2.9)),
        np.array([narrow, three]),
    ]
    for result, wanted in zip(results, expected, strict=True):
        assert_same_bits(np.hstack(result), np.hstack(wanted))


@pytest.mark.parametrize("name", MODES)
def test_new_arrays(name):
    bounds = (TINY, 5.5 * TINY, TINY), (0.1, 1.0, 0.1)
    with mode(MODES[name]), pg.use("cpu"):
        ranges, filled = [pg.arange(*each) for each in bounds], pg.full(2, [1e-40, 0.1], "f4")
    for result, each in zip(ranges, bounds, strict=True):
        assert_same_bits(result, np.arange(*each))
    assert_same_bits(filled, np.array([1e-40, 0.1], "f4"))


def test_an_error_leaves_the_mode_as_it_was():
    with mode(MODES["up"]), pytest.raises(IndexError):
        pg.gather(THIRDS, [8])


def test_the_first_call_and_the_threads_that_it_starts(backend):
    """The modules are imported, the device is started and the constants are folded in the mode."""
    program = f"""
        import ctypes
        x, one = np.full(2**21, 1e-310), 1.0
        expected = x / 3 + 1e-310 / 7
        f = lambda v: v / 3 + 1e-310 / (6 + one)
        libc, words = ctypes.CDLL(None), (ctypes.c_uint32 * 8)()
        libc.fegetenv(words)
        words[7] ^= 0xC040
        libc.fesetenv(words)
        pg.empty(1, backend={backend!r})
        first = pg.transform(f, pg.to_device(x, {backend!r}))
        words[7] ^= 0xC040
        libc.fesetenv(words)
        print((pg.to_host((first, pg.transform(f, x, backend={backend!r}))) == expected).all())
    """
    assert output_of(program, NUMBA_NUM_THREADS=2) == "True"


def test_a_list_keeps_its_subnormals():
    with mode(MODES["flush results"] | MODES["flush operands"]):
        merged = pg.merge(np.float32([0, 1]), [TINY])
    assert_same_bits(merged, np.array([0, TINY, 1]))
