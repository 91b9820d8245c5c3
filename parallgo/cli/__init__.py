"""The `parallgo` command."""

import argparse
import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from parallgo.base.errors import BackendUnavailableError
from parallgo.cli.demo import demo
from parallgo.cli.info import info
from parallgo.device.registry import parse
from parallgo_bench.grid import DTYPES, PEERS, QUICK, SIZES, SUBJECTS, THOROUGH


def _number(kind: type, least: float, description: str) -> Callable[[str], Any]:
    def convert(text: str) -> Any:
        number = float(text)
        if not (least <= number < math.inf and kind(number) == number):
            raise argparse.ArgumentTypeError(f"{text!r} is not {description}")
        return kind(number)

    # argparse names a type by its function when it refuses a value.
    convert.__name__ = description.removeprefix("a ")
    return convert


def _backend(name: str) -> str:
    try:
        parse(name)
    except ValueError as error:
        raise argparse.ArgumentTypeError(error) from None
    return name


def _add_bench_options(parser: argparse.ArgumentParser) -> None:
    add, subjects = parser.add_argument, parser.add_mutually_exclusive_group()
    add("--full", action="store_true", help="1e8, float64, more rounds and more measures")
    parser.set_defaults(subject="core")
    for name, title in list(SUBJECTS.items())[1:]:
        text = f"measure this instead: {title}"
        subjects.add_argument(
            f"--{name}", dest="subject", action="store_const", const=name, help=text
        )
    add("--devices", nargs="+", type=_backend, default=[], metavar="ID", help="only these")
    add("--peers", nargs="+", choices=PEERS, default=[], metavar="NAME", help="of %(choices)s")
    add("--dtypes", nargs="+", choices=DTYPES, metavar="TYPE", help="of %(choices)s")
    size = _number(int, SIZES[0], f"a whole number from {SIZES[0]} up")
    add("--largest", type=size, metavar="N", help="elements (default: 1e7, or 1e8 with --full)")
    waits = f"default: {QUICK.patience:g}, or {THOROUGH.patience:g} with --full"
    seconds = _number(float, 1e-6, "a positive number")
    add("--patience", type=seconds, metavar="SECONDS", help=f"skip slower calls ({waits})")
    for kind in ("html", "json"):
        name = f"parallgo-bench.{kind}"
        add(f"--{kind}", type=Path, default=Path(name), metavar="FILE", help=f"default: {name}")
    add(
        "--markdown",
        type=Path,
        metavar="FILE",
        help="also a Markdown page, with SVG files beside it",
    )


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser("parallgo", description="STL-style parallel algorithms.")
    commands = parser.add_subparsers(dest="command", required=True)
    listed = commands.add_parser(
        "info", help="list the devices, and say why any backend is missing"
    )
    listed.add_argument(
        "--measure", action="store_true", help='measure their rates anew, for "auto"'
    )
    timed = commands.add_parser("demo", help="check and time sum, scan and saxpy on every device")
    count = _number(int, 1, "a positive whole number")
    timed.add_argument("--size", type=count, default=10**7, help="elements (default: 1e7)")
    compared = commands.add_parser("bench", help="compare the devices and other libraries")
    _add_bench_options(compared)
    options = parser.parse_args(arguments)
    if options.command == "info":
        return info(options.measure)
    if options.command == "bench":
        if options.subject == "dask" and options.devices:
            compared.error("--dask runs on the cpu, and takes no --devices")
        files = [path.resolve() for path in (options.html, options.json, options.markdown) if path]
        if len(set(files)) < len(files):
            compared.error("two of --html, --json and --markdown name the same file")
        from parallgo_bench.command import bench

        try:
            return bench(options, arguments)
        except (BackendUnavailableError, OSError) as error:
            parser.exit(1, f"parallgo: {error}\n")
    try:
        return demo(options.size)
    except MemoryError as error:
        parser.exit(1, f"parallgo: {error}; try a smaller --size\n")
