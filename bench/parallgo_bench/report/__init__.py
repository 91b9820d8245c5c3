"""A benchmark run as tables and plots, for a terminal, a web page or the docs."""
