"""Runs a program in a fresh interpreter, for what depends on the state of a whole process."""

import os
import subprocess
import sys
import textwrap

PRELUDE = "import numpy as np\nimport parallgo as pg\n"


def output_of(program, launcher=(), **environment):
    """What the program prints. It must end well, and in time."""
    command = [*launcher, sys.executable, "-c", PRELUDE + textwrap.dedent(program)]
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr
    return done.stdout.strip()
