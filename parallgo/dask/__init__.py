"""Calls on Dask arrays. Each builds a graph, whose tasks make ordinary calls on the blocks.

On the client, `calls` picks the graph, `operands` lines up the blocks, and `folds` and `histogram`
lay out the tasks in a `graph`. On a worker, each task is given its `job`. A reduce or a scan has
`tasks`, which hand each other `forests` of totals, and the `launches`.
"""
