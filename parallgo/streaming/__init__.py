"""Launches that run in pieces: on host arrays that a device cannot use whole, and long ones."""
