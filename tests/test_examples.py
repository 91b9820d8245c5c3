"""Each example agrees with its reference, and prints both times."""

import re
import runpy
import sys
from pathlib import Path

import pytest

import parallgo as pg

EXAMPLES = Path(__file__).parent.parent / "examples"
PROGRAMS = re.findall(r"^\| `(\w+\.py)`", (EXAMPLES.parent / "docs/examples.md").read_text(), re.M)


def test_the_manual_lists_them_all():
    others = {"compare.py", "measure_accuracy.py"}
    assert {path.name for path in EXAMPLES.glob("*.py")} == {*PROGRAMS, *others}


@pytest.mark.parametrize("program", PROGRAMS)
def test_example(quick_backend, program, monkeypatch, capsys):
    pool, is_file = pg.pool(), program == "file_statistics.py"
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", [program, "3e6" if is_file else "1e4"])
    try:
        runpy.run_path(str(EXAMPLES / program), run_name="__main__")
    finally:
        pool.limit = None
    assert re.match(r"parallgo +[\d.]+ ms .*\n\w+ +[\d.]+ ms .*agree", capsys.readouterr().out)
