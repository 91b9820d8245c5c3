"""The airspeed-velocity suite. docs/benchmarks.md says how to run it."""

import sys
from pathlib import Path

# Whichever commit of the library asv has installed, it is timed by this checkout's workloads.
sys.path.insert(0, str(Path(__file__).parents[1] / "bench"))
