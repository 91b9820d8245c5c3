"""Each example agrees with its references, and prints their times."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import parallgo as pg

EXAMPLES = Path(__file__).parent.parent / "examples"
MANUAL = (EXAMPLES.parent / "docs/examples.md").read_text()
PROGRAMS = re.findall(r"^\| `(\w+\.py)`", MANUAL, re.M)


def command(program):
    return [str(EXAMPLES / program), "3e6" if program == "file_statistics.py" else "1e4"]


def assert_compared(output):
    assert output.startswith("parallgo") and "The results agree." in output
    assert len(re.findall(r"^\w+ +[\d.]+ ms", output, re.M)) >= 2


def test_the_manual_lists_them_all():
    others = {"compare.py", "measure_accuracy.py"}
    assert {path.name for path in EXAMPLES.glob("*.py")} == {*PROGRAMS, *others}


@pytest.mark.parametrize("program", PROGRAMS)
def test_without_jax_and_torch(quick_backend, program, monkeypatch, capsys):
    """Those two take seconds to import and to compile."""
    pool = pg.pool()
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", command(program))
    monkeypatch.setattr("compare.import_module", import_quick_module)
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    finally:
        pool.limit = None
    assert_compared(output := capsys.readouterr().out)
    assert re.search(r"^(jax|torch) +skipped: it is slow$", output, re.M)


def import_quick_module(name):
    if name in ("jax", "torch"):
        raise ImportError("it is slow")
    return __import__(name)


@pytest.mark.slow
def test_with_every_installed_reference():
    """In a process of its own, since JAX's settings are global."""
    script = f"""
import runpy, sys
for sys.argv in {[*map(command, PROGRAMS)]}:
    runpy.run_path(sys.argv[0], run_name="__main__")
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=EXAMPLES, text=True)
    assert output.count("The results agree.") == len(PROGRAMS)
