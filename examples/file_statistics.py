"""The mean, deviation, range and histogram of a file eight times the size of the memory limit."""

import math
import tempfile

import numpy as np
from compare import compare, size

import parallgo as pg

BINS, CHUNK = 100, 2**20


def with_parallgo(x):
    members = pg.lazy(lambda v: (np.float64(v), v, v), x)
    total, least, greatest = pg.reduce(members, ("sum", "min", "max"))
    mean = total / len(x)
    deviation = math.sqrt(pg.reduce(pg.lazy(lambda v: (v - mean) ** 2, x)) / len(x))
    counts, edges = pg.histogram(x, BINS, range=(least, greatest))
    return mean, deviation, edges[[0, -1]], counts


def with_torch(x):
    import torch

    def chunks():
        place = "cuda" if pg.empty(0).device.kind == "gpu" else "cpu"
        return (chunk.to(place) for chunk in torch.from_numpy(x).split(CHUNK))

    parts = torch.stack([torch.stack((c.double().sum(), *c.aminmax())) for c in chunks()])
    mean, ends = parts[:, 0].sum() / len(x), (parts[:, 1].min().item(), parts[:, 2].max().item())
    squares = counts = 0
    for chunk in chunks():
        squares += (centred := chunk.double() - mean) @ centred
        counts += chunk.histc(BINS, *ends).long()
    return mean, (squares / len(x)).sqrt(), ends, counts


def with_numpy(x):
    """`x.std()` would allocate a temporary as long as the file, so this works in chunks."""
    mean, starts = x.mean(dtype="float64"), range(0, len(x), CHUNK)
    squares = sum(((x[start : start + CHUNK] - mean) ** 2).sum() for start in starts)
    counts, edges = np.histogram(x, BINS)
    return mean, math.sqrt(squares / len(x)), edges[[0, -1]], counts


if __name__ == "__main__":
    with tempfile.TemporaryFile() as file:
        rng, count = np.random.default_rng(0), size(2 * 10**8)
        for start in range(0, count, CHUNK):
            rng.standard_gamma(2, min(CHUNK, count - start), "float32").tofile(file)
        data, device = np.memmap(file, "float32", "r+"), pg.empty(0).device
        pool = pg.pool(device)
        pool.limit = pool.stats().in_use + data.nbytes // 8
        with pg.use(device):
            compare((data,), with_parallgo, with_torch, with_numpy, rtol=1e-4, resident=False)
        print(
            f"{data.nbytes:,} bytes took at most {pool.stats().peak:,} from the pool of {device.id}"
        )
