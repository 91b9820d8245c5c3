"""Plugins that asv.conf.json loads into asv itself, where parallgo and NumPy may be missing."""

import sys
from pathlib import Path

# For the report's plots, which need only the standard library. asv deletes the first
# entry once it has imported a plugin.
sys.path.insert(1, str(Path(__file__).parents[2] / "bench"))
