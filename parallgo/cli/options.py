"""Argument types that the commands share."""

import argparse
import math
from collections.abc import Callable
from typing import Any


def number(kind: type, least: float, description: str) -> Callable[[str], Any]:
    def convert(text: str) -> Any:
        value = float(text)
        if not (least <= value < math.inf and kind(value) == value):
            raise argparse.ArgumentTypeError(f"{text!r} is not {description}")
        return kind(value)

    # argparse names a type by its function when it refuses a value.
    convert.__name__ = description.removeprefix("a ")
    return convert
