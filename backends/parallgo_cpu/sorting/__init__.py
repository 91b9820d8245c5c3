"""The cpu's radix sort: generated loops, the recursion that calls them, and its first splits."""
