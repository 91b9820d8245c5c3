"""The `parallgo` command."""

import argparse
import sys
from collections.abc import Sequence

from parallgo.cli.demo import demo
from parallgo.cli.info import info
from parallgo.cli.options import number


def _bench(arguments: Sequence[str]) -> int:
    try:
        from parallgo_bench.command import bench
    except ModuleNotFoundError as error:
        if error.name != "tabulate":
            raise
        sys.exit('parallgo bench needs the bench extra: in a clone, `pip install ".[bench]"`')
    return bench(arguments)


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments and arguments[0] == "bench":
        return _bench(arguments[1:])
    parser = argparse.ArgumentParser("parallgo", description="STL-style parallel algorithms.")
    commands = parser.add_subparsers(dest="command", required=True)
    listed = commands.add_parser(
        "info", help="list the devices, and say why any backend is missing"
    )
    listed.add_argument(
        "--measure", action="store_true", help='measure their rates anew, for "auto"'
    )
    timed = commands.add_parser("demo", help="check and time sum, scan and saxpy on every device")
    count = number(int, 1, "a positive whole number")
    timed.add_argument("--size", type=count, default=10**7, help="elements (default: 1e7)")
    commands.add_parser("bench", help="compare the devices and other libraries")
    options = parser.parse_args(arguments)
    if options.command == "info":
        return info(options.measure)
    try:
        return demo(options.size)
    except MemoryError as error:
        parser.exit(1, f"parallgo: {error}; try a smaller --size\n")
