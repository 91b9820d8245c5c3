"""A survey as tables and plots, for a terminal, a web page or the docs."""
