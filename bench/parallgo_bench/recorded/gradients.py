"""Steps of conjugate gradients, in float64, for heat on a square plate with no stored matrix."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import parallgo as pg
from parallgo_bench.fixture import Fixture
from parallgo_bench.grid import GRADIENT_STEPS, OURS, RECORDED
from parallgo_bench.recorded.trials import Entry, of_parallgo

PEERS = ("JAX",)
# Near 4, so that no plate converges within the steps to where its numbers are subnormal.
DIAGONAL = 4.0001


def answer(work: str, size: int) -> NDArray[Any]:
    state = _start(_heat(size))
    for _ in range(GRADIENT_STEPS):
        state = _step(np, state)
    return np.asarray(state[0])


def entries(fixture: Fixture, library: str, work: str, size: int) -> Iterator[Entry]:
    if library == OURS:
        return _ours(pg.to_device(_heat(size), fixture.device))
    return _jitted(fixture.library(library, "float64", size))


def _heat(size: int) -> NDArray[Any]:
    return np.random.default_rng(0).random(size)


def _ours(b: pg.Array) -> Iterator[Entry]:
    n, side = len(b), math.isqrt(len(b))
    x, r, p = (pg.empty_like(b) for _ in range(3))
    rr = pg.empty((), backend=b.device)

    def laplace(i: Any) -> Any:
        left, right = p[i - 1] if i > 0 else 0.0, p[i + 1] if i < n - 1 else 0.0
        up, down = p[i - side] if i >= side else 0.0, p[i + side] if i < n - side else 0.0
        return DIAGONAL * p[i] - left - right - up - down

    def start() -> None:
        pg.copy((0.0, b, b), out=(x, r, p))
        pg.inner_product(b, b, out=rr)

    def step() -> None:
        q = pg.transform(laplace, range(n))
        alpha = rr / pg.inner_product(p, q)
        pg.saxpy(alpha, p, x, out=x)
        pg.saxpy(-alpha, q, r, out=r)
        new = pg.inner_product(r, r)
        pg.saxpy(new / rr, p, r, out=p)
        rr[...] = new

    return of_parallgo(step, GRADIENT_STEPS, x, lambda: pg.fill(x, math.nan), start)


def _jitted(library: Any) -> Iterator[Entry]:
    jax = library.module

    def solve(b: Any) -> Any:
        return jax.lax.fori_loop(0, GRADIENT_STEPS, lambda _, s: _step(jax.numpy, s), _start(b))[0]

    call = library.compiled(solve, _heat(library.size))
    yield Entry(RECORDED, call, lambda: np.asarray(call()))


def _start(b: Any) -> tuple[Any, ...]:
    return 0 * b, b, b, b @ b


def _step(xp: Any, state: tuple[Any, ...]) -> tuple[Any, ...]:
    x, r, p, rr = state
    n, side = len(p), math.isqrt(len(p))
    padded = xp.pad(p, side)
    left, right, up, down = (padded[side + k : side + k + n] for k in (-1, 1, -side, side))
    q = DIAGONAL * p - left - right - up - down
    alpha = rr / (p @ q)
    r = r - alpha * q
    new = r @ r
    return x + alpha * p, r, r + new / rr * p, new
