"""Moves host arrays to and from a device: whole, or streamed in chunks."""
