"""Calls on Dask arrays, on a cluster of worker processes."""

from typing import ClassVar

from parallgo_bench import grid
from parallgo_bench.grid import DASK, DTYPES, OURS, SIZES, Case

from .lookup import DEVICES, Tracked, tracker

_WORK = ["sum", "scan"]


class Cluster(Tracked):
    params: ClassVar = [_WORK, list(grid.CHUNKINGS), [OURS, DASK], [SIZES[-1]]]
    param_names: ClassVar = ["work", "chunking", "library", "size"]

    def setup(self, work: str, chunking: str, library: str, size: int) -> None:
        case = Case(grid.CLUSTER, f"{work}, {chunking}", DEVICES[0], library, DTYPES[0], size)
        self.find(case, "cluster.measure_cluster", size)

    track_seconds = tracker("value", "seconds")


class Graph(Tracked):
    params: ClassVar = [_WORK, list(grid.GRAPH_MEASURES), list(grid.BLOCK_COUNTS)]
    param_names: ClassVar = ["work", "measure", "blocks"]

    def setup(self, work: str, measure: str, blocks: int) -> None:
        case = Case(grid.GRAPH, f"{work}, {measure}", DEVICES[0], OURS, DTYPES[0], blocks)
        self.find(case, "cluster.measure_graph", blocks)

    track_per_block = tracker("value", "per block")
