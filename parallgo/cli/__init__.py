"""The `parallgo` command."""

import argparse
from collections.abc import Sequence

from parallgo.cli.demo import demo
from parallgo.cli.info import info


def _count(text: str) -> int:
    number = float(text)
    if not (number >= 1 and number.is_integer()):
        raise ValueError(text)
    return int(number)


# argparse names a type by its function when it refuses a value.
_count.__name__ = "positive whole number"


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("parallgo", description="STL-style parallel algorithms.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="list the devices, and say why any backend is missing")
    timed = commands.add_parser("demo", help="check and time sum, scan and saxpy on every device")
    timed.add_argument("--size", type=_count, default=10**7, help="elements (default: 1e7)")
    options = parser.parse_args(arguments)
    if options.command == "info":
        return info()
    try:
        return demo(options.size)
    except MemoryError as error:
        parser.exit(1, f"parallgo: {error}; try a smaller --size\n")
