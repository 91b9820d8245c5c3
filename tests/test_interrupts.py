"""Ctrl-C in a loop that never ends, and in the first call."""

from textwrap import dedent

import numpy as np

import parallgo as pg
from processes import output_of
from reference import assert_same_bits

LOOPS = """
import os, signal, threading
from concurrent.futures import ThreadPoolExecutor

def steps(n):
    count = 0
    while n != 1:
        n = 3 * n + 1 if n % 2 else n // 2
        count += 1
    return count

def every(seconds, handler):
    signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, seconds, seconds)

def is_stopped(call, x, *endless):
    '''It is compiled first. Then these elements are made endless.'''
    expected = np.copy(call(x))
    x[list(endless)] = 0
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        call(x)
    except KeyboardInterrupt:
        x[list(endless)] = 6
        return np.array_equal(call(x), expected)

signal.signal(signal.SIGINT, signal.default_int_handler)
few, many = np.full(3, 6), np.full(20_000, 6)
"""


def run(program):
    return output_of(LOOPS + dedent(program), PARALLGO_BACKEND="cpu", NUMBA_NUM_THREADS=3)


def test_ctrl_c_stops_an_endless_loop_on_any_thread_of_the_cpu():
    program = """
        print(is_stopped(lambda x: pg.transform(steps, x), few, 1))
        for endless in ([0], [-1], range(0, len(many), 99)):
            print(is_stopped(lambda x: pg.transform(steps, x), many, *endless))
            print(is_stopped(lambda x: pg.transform_scan(steps, x), many, *endless))
        # Here each chunk waits for those before it.
        from parallgo_cpu import program
        program.OWN_CACHE_BYTES = 0
        print(is_stopped(lambda x: pg.transform_scan(steps, x), many[1:], 9000))

        # No element gets a value that the function did not return.
        x = np.array([6] * 64 + [0] + [6] * 64)
        every(0.05, signal.default_int_handler)
        try:
            pg.transform(steps, x, out=x)
        except KeyboardInterrupt:
            every(0, signal.SIG_IGN)
            print(x[64] == 0 and set(x) <= {0, 6, 8})
    """
    assert run(program).split() == ["True"] * 9


def test_a_signal_changes_no_result_of_another_thread_or_under_a_handler_that_returns():
    program = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        # The loop goes on until the handler has run in the middle of it.
        gate, seen = np.zeros(1, int), []

        def waiting(v):
            k = 0
            while not gate[k]:
                k = k * k
            return v + 1 + k

        def handler(*_):
            every(0, signal.SIG_IGN)
            seen.append(pg.reduce(large))
            if not os.fork():
                os._exit(int(pg.reduce(large) != len(large)))
            seen.append(os.wait()[1])
            gate[0] = 1

        large, x = np.ones(10**6, int), np.arange(20_000)
        gate[0] = 1
        pg.reduce(large), pg.transform(waiting, x, out=x)
        gate[0] = 0
        every(0.05, handler)
        print(np.array_equal(pg.transform(waiting, x, out=x), np.arange(2, 20_002)), *seen)

        gate[0] = 0
        with ThreadPoolExecutor(1) as other:
            result = other.submit(pg.transform, waiting, x)
            print(is_stopped(lambda x: pg.transform(steps, x), few, 1))
            gate[0] = 1
            print(np.array_equal(result.result(), x + 1))
    """
    assert run(program).split() == ["True", "1000000", "0", "True", "True"]


def test_a_poll_leaves_the_values_of_a_loop_alone(rng):
    def rotated(x, y):
        for _ in range(turns):
            x, y = x - y * 0.01, y + x * 0.001
        return x, y

    (x, y), turns = rng.random((2, 32)), 70_000
    assert_same_bits(np.array(pg.transform(rotated, x, y, backend="cpu")), np.array(rotated(x, y)))


def test_ctrl_c_at_any_moment_of_the_first_call_leaves_the_library_usable(tmp_path):
    """Each attempt gets a little further, through the imports, the compilers and the threads."""
    program = """
        import signal, sys, threading, time
        x, interruptions, is_armed = np.ones(10**6), 0, False

        def handler(*_):
            if is_armed:
                raise KeyboardInterrupt

        signal.signal(signal.SIGALRM, handler)
        # One that lands in a finalizer is lost, in any program.
        sys.unraisablehook = lambda _: None
        while True:
            try:
                is_armed = True
                signal.setitimer(signal.ITIMER_REAL, 1e-5 * 1.05**interruptions)
                total = pg.transform_reduce(lambda v: v * 2, x, backend="cpu")
                is_armed = False
                break
            except KeyboardInterrupt:
                interruptions += 1
        signal.setitimer(signal.ITIMER_REAL, 0)
        workers = [thread for thread in threading.enumerate() if thread.name == "parallgo"]
        import numba
        print(interruptions > 3, total, len(workers), numba.config.DISABLE_JIT)
    """
    # The cache is empty, so this also shows that the drivers compile with Numba switched off.
    settings = {"PARALLGO_CACHE_DIR": tmp_path, "NUMBA_NUM_THREADS": 3, "NUMBA_DISABLE_JIT": 1}
    assert output_of(program, **settings) == "True 2000000.0 2 1"
