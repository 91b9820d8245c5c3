"""The cpu's radix sort: the generated loops, one thread's recursion, and the threaded passes."""
