"""The airspeed-velocity suite. docs/benchmarks.md says how to run it."""
