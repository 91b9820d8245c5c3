"""The comparison of Python functions with built-ins, of axes, and of calls that allocate."""
