"""Everyday calls, each against the line that a user of NumPy, CuPy or PyTorch would write."""
