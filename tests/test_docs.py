"""The manual's examples run."""

import re
from pathlib import Path

import pytest

from conftest import available

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))
    if "```python" in page.read_text()
]


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_examples(page):
    available("opencl")
    examples, names = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL), {}
    assert examples
    for example in examples:
        exec(compile(example, page.name, "exec"), names)
