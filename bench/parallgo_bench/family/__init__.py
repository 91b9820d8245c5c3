"""The comparison of the other algorithms: search, select, by key, sort, merge and histogram."""
