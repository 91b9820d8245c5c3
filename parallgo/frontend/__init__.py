"""Compiles a Python function to IR, with NumPy's meaning for each operation."""
