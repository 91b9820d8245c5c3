"""Shared by the examples: checks a job against its references, and times them on one device.

A function named `with_LIBRARY` is given its arrays as that library's own, already on the device.
The whole of a `with_jax` is jitted.
"""

import os
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from statistics import median
from timeit import default_timer, repeat, timeit
from typing import Any

import numpy as np

import parallgo as pg

Job = Callable[..., tuple[Any, ...]]

# JAX would take most of a GPU's memory for itself.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def size(default: int) -> int:
    """The first argument of the command, such as 1e6."""
    return int(float(sys.argv[1])) if len(sys.argv) > 1 else default


def compare(data: tuple[Any, ...], *jobs: Job, rtol: float, resident: bool = True) -> None:
    """Each job gives a tuple of results, which must agree with those of the first."""
    ours = None
    for job in jobs:
        library = job.__name__.removeprefix("with_")
        try:
            run = prepared(library, job, data, resident)
        except ImportError as reason:
            print(f"{library:8} skipped: {reason}")
            continue
        start, results = default_timer(), run()
        first = default_timer() - start
        results = [np.asarray(r.cpu() if hasattr(r, "cpu") else r) for r in results]
        ours = ours or results
        for result, expected in zip(ours, results, strict=True):
            np.testing.assert_allclose(result, expected, rtol, rtol * np.nanmax(np.abs(expected)))
        warm = median(repeat(run, number=1, repeat=3 if timeit(run, number=1) > 0.1 else 15))
        print(f"{library:8} {warm * 1e3:9.2f} ms  (the first run: {first:.1f} s)")
    print("The results agree.")


def prepared(library: str, job: Job, data: tuple[Any, ...], resident: bool) -> Callable[[], Any]:
    """A call that does the job on parallgo's device, if the library can, and waits for it."""
    module, device = import_module(library), pg.empty(0).device
    is_gpu = device.kind == "gpu"
    is_array = [resident and isinstance(x, np.ndarray) for x in data]
    place: Callable[[Any], Any] = np.asarray
    wait: Callable[[Any], Any] = id
    if library == "parallgo":
        job, place, wait = partial(_on, device, job), pg.to_device, lambda _: pg.synchronize()
    elif library in ("pandas", "polars"):
        place = module.Series
    elif library == "torch":
        if is_gpu and not module.cuda.is_available():
            raise ImportError("it was built without this GPU")
        place = partial(module.as_tensor, device="cuda" if is_gpu else "cpu")
        wait = (lambda _: module.cuda.synchronize()) if is_gpu else wait
    elif library == "jax":
        module.config.update("jax_enable_x64", True)
        module.config.update("jax_platforms", None if is_gpu else "cpu")
        if is_gpu and module.default_backend() != "gpu":
            raise ImportError("it was built without this GPU")
        job = module.jit(job, static_argnums=[k for k, a in enumerate(is_array) if not a])
        place, wait = module.device_put, module.block_until_ready
    arguments = [place(x) if a else x for x, a in zip(data, is_array, strict=True)]
    return partial(_finished, job, arguments, wait)


def _on(device: pg.Device, job: Job, *arguments: Any) -> Any:
    """A call with no device arrays would otherwise choose its own device."""
    with pg.use(device):
        return job(*arguments)


def _finished(job: Job, arguments: list[Any], wait: Callable[[Any], Any]) -> Any:
    wait(results := job(*arguments))
    return results
