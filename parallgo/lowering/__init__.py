"""Turns an algorithm's kernel spec, and the layout of its arrays, into a backend's kernel."""
