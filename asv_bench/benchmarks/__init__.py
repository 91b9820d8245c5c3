"""The benchmarks. They use only parallgo's public names, since they also time other commits."""

import sys
from pathlib import Path

# Whichever commit asv has installed, it is timed by this checkout's workloads.
sys.path.insert(0, str(Path(__file__).parents[2] / "bench"))
