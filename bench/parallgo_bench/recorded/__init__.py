"""`parallgo bench --recorded`: loops of small calls, against the peers' own loops and graphs."""
