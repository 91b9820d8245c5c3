"""Functions that LLVM compiles wrongly for AVX-512, and the search for the instruction at fault."""

import numpy as np
import pytest

import parallgo as pg
from parallgo.base.miscompilation import may_be_miscompiled
from reference import assert_same_bits, random_array


@pytest.mark.parametrize("dtype", ["u4", "u8"])
def test_a_bit_merge_in_one_branch(backend, rng, dtype):
    a, b, c = (random_array(rng, 1000, kind) for kind in (dtype, dtype, "f4"))
    others = int(np.iinfo(dtype).max) ^ 0x0FF0F00F
    f = eval(f"lambda a, b, c: a & 0x0FF0F00F | b & {others} if c < 0.5 else b")
    expected = np.where(c < 0.5, a & 0x0FF0F00F | b & others, b)
    assert_same_bits(pg.transform(f, a, b, c, backend=backend), expected)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_copysign_in_one_branch(backend, rng, dtype):
    x, y, c = random_array(rng, (3, 1000), dtype)
    found = pg.transform(
        lambda x, y, c: np.copysign(x, y) if c < 0.5 else y, x, y, c, backend=backend
    )
    assert_same_bits(found, np.where(c < 0.5, np.copysign(x, y), y))


@pytest.mark.parametrize("dtype", ["f2", "f4", "c16"])
def test_rint(backend, rng, dtype):
    x = rng.normal(0, 5, 1000).astype(dtype)
    assert_same_bits(pg.transform(np.rint, x, backend=backend), np.rint(x))


@pytest.mark.parametrize(
    ("code", "is_suspect"),
    [
        pytest.param("62f3754925c6b8", True, id="vpternlogd zmm0{k1}, zmm1, zmm6"),
        pytest.param("62f3f53f2500e2", True, id="vpternlogq ymm0{k7}, ymm1, [rax]{1to4}"),
        pytest.param("62f3754825c6b8", False, id="with no mask"),
        pytest.param("62f375c925c6b8", False, id="with a mask that zeroes"),
        pytest.param("62f27e4925c6", False, id="vpmovsqd"),
    ],
)
def test_the_instruction_is_found(code, is_suspect):
    assert may_be_miscompiled(bytes.fromhex(f"9090{code}c3")) == is_suspect
