"""Errors, types, nested tuples, locks, the disk cache, and calls into the operating system."""
