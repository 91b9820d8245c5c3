"""Turns a call into a plan, and a plan into a Python function."""
