"""What each operation means on nodes, for each kind of number."""
