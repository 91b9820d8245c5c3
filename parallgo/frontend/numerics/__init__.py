"""The IR of each operation, for each kind of number."""
