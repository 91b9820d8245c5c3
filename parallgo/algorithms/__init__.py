"""The public algorithms, each written once above the backends' primitives."""
