"""Calls on Dask arrays. Each builds a graph, whose tasks make ordinary calls on the blocks.

On the client, `calls` follows the algorithm's Dask rule, `operands` lines up the blocks, and
`folds` and `histogram` lay out the tasks in a `graph`. On a worker, each task is given its `job`.
The `tasks` of a reduce or a scan hand each other partial `aggregates`, and make small `launches`.
"""
