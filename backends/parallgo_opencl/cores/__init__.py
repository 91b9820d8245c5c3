"""Kernels for CPU devices, on explicit vectors: PoCL's compiler makes none of its own."""
