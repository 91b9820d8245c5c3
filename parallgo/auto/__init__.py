"""Chooses the device for `backend="auto"`, and explains the choice."""
