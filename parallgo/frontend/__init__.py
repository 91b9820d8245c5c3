"""Compiles a Python function to IR, with NumPy's semantics for each operation.

The path of a function:

    capture.py    at each call, splits it into a signature (the cache key) and captured operands
    reading/      turns its bytecode into basic blocks
    tracer/       executes those symbolically: branches become selects, and loops become loop nodes
    library/      handles its calls of built-ins, `math` and NumPy
    operations.py and ufuncs.py choose the type of each operation on the numbers of values.py
    numerics/     emits the IR for that type
    elementary/   emits the IR of the transcendental functions
"""
