"""`parallgo bench`."""

import argparse
import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import parallgo as pg
from parallgo.cli.options import number
from parallgo.device.registry import parse
from parallgo_bench import grid
from parallgo_bench.everyday import comparison as everyday
from parallgo_bench.fixture import library_names
from parallgo_bench.grid import DTYPES, OURS, PEERS, QUICK, SIZES, THOROUGH, Case, Result
from parallgo_bench.report import markdown, pages, terminal
from parallgo_bench.suite import RunConfig, new_run, run_suite

# The libraries that each subject loads. Other subjects load all.
_LIBRARIES = {
    "family": grid.FAMILY_LIBRARIES,
    "functions": (OURS, "NumPy", "CuPy", "PyOpenCL"),
    "everyday": (OURS, "NumPy", "CuPy", "PyTorch", "oneTBB", "Thrust"),
    "analytics": grid.ANALYTICS_LIBRARIES,
    "recorded": (OURS, "oneTBB", "CUB", "JAX"),
    "dask": (OURS,),
}


def _backend(name: str) -> str:
    try:
        parse(name)
    except ValueError as error:
        raise argparse.ArgumentTypeError(error) from None
    return name


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("parallgo bench")
    add, subjects = parser.add_argument, parser.add_mutually_exclusive_group()
    add("--full", action="store_true", help="1e8, float64, more rounds and more measures")
    parser.set_defaults(subject="core")
    for name, title in list(grid.SUBJECTS.items())[1:]:
        text = f"measure this instead: {title}"
        subjects.add_argument(
            f"--{name}", dest="subject", action="store_const", const=name, help=text
        )
    add("--devices", nargs="+", type=_backend, default=[], metavar="ID", help="only these")
    add("--peers", nargs="+", choices=PEERS, default=[], metavar="NAME", help="of %(choices)s")
    add("--dtypes", nargs="+", choices=DTYPES, metavar="TYPE", help="of %(choices)s")
    size = number(int, SIZES[0], f"a whole number from {SIZES[0]} up")
    add_size = parser.add_mutually_exclusive_group().add_argument
    text = "elements (default: 1e7, or 1e8 with --full, or 2^24 with --everyday or --analytics)"
    add_size("--largest", type=size, metavar="N", help=text)
    add_size("--sizes", nargs="+", type=size, metavar="N", help="only these numbers of elements")
    text = "with --everyday or --analytics, only the calls whose names hold one of these"
    add("--calls", nargs="+", default=[], metavar="TEXT", help=text)
    waits = f"default: {QUICK.patience:g}, or {THOROUGH.patience:g} with --full"
    seconds = number(float, 1e-6, "a positive number")
    add("--patience", type=seconds, metavar="SECONDS", help=f"skip slower calls ({waits})")
    for kind in ("html", "json"):
        name = f"parallgo-bench.{kind}"
        add(f"--{kind}", type=Path, default=Path(name), metavar="FILE", help=f"default: {name}")
    text = "also a Markdown page, with SVG files beside it"
    add("--markdown", type=Path, metavar="FILE", help=text)
    return parser


def bench(arguments: Sequence[str]) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.subject == "dask" and options.devices:
        parser.error("--dask runs on the cpu, and takes no --devices")
    if options.calls and options.subject not in everyday.SWEEPS:
        parser.error("--calls chooses among the calls of --everyday or --analytics")
    for text in options.calls:
        if not any(everyday.batches(options.subject, SIZES, [text])):
            parser.error(f"no {options.subject} call has {text!r} in its name")
    for name in {name for names in grid.SPECIALISTS.values() for name in names} & {*options.peers}:
        (subject,) = (subject for subject, names in _LIBRARIES.items() if name in names)
        if subject != options.subject:
            parser.error(f"{name} is a peer only with --{subject}")
    files = [path.resolve() for path in (options.html, options.json, options.markdown) if path]
    if len(set(files)) < len(files):
        parser.error("two of --html, --json and --markdown name the same file")
    try:
        return _measure_and_report(options, shlex.join(["parallgo", "bench", *arguments]))
    except (pg.BackendUnavailableError, OSError) as error:
        parser.exit(1, f"parallgo: {error}\n")


def _sizes(options: argparse.Namespace) -> list[int]:
    if options.sizes:
        return sorted(set(options.sizes))
    if options.subject == "everyday":
        usual, largest = list(grid.EVERYDAY_SIZES), grid.EVERYDAY_SIZES[-1]
    elif options.subject == "analytics":
        usual, largest = [], grid.EVERYDAY_SIZES[-1]
    elif options.subject == "recorded":
        usual, largest = list(grid.CHAIN_SIZES), grid.GRADIENT_SIZES[-1]
    else:
        usual, largest = list(SIZES), SIZES[-1 if options.full else -2]
    largest = options.largest or largest
    return [size for size in usual if size < largest] + [largest]


def _measure_and_report(options: argparse.Namespace, command: str) -> int:
    """Returns 1 if a result of parallgo's is wrong. An interrupted run reports what it has."""
    effort = THOROUGH if options.full else QUICK
    names = ["cpu"] if options.subject == "dask" else options.devices
    libraries = _LIBRARIES.get(options.subject, ())
    config = RunConfig(
        devices=[*dict.fromkeys(pg.empty(0, backend=name).device for name in names)]
        or pg.devices(),
        libraries=[OURS, *options.peers] if options.peers else libraries,
        dtypes=options.dtypes or (DTYPES if options.full else DTYPES[:1]),
        sizes=_sizes(options),
        effort=replace(effort, patience=options.patience or effort.patience),
        tracks_all=options.full,
        subject=options.subject,
        calls=options.calls,
    )
    for path in filter(None, (options.json, options.html, options.markdown)):
        # Fail on an unwritable path before the long run.
        path.open("a").close()
    run = new_run(options.subject, command)
    run.results += _left_out(config, options.peers, every_backend=not names)
    try:
        run_suite(config, run)
    except KeyboardInterrupt:
        run.machine["note"] = "INTERRUPTED, so these results are partial"
    finally:
        options.json.write_text(run.as_json(), "utf-8")
        options.html.write_text(pages.as_html(run), "utf-8")
        if options.markdown:
            markdown.write(run, options.markdown)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    print(f"{terminal.as_text(run)}\nThe method and all results: {options.html} and {options.json}")
    own = (result for result in run.results if result.case.library not in (*PEERS, "SciPy"))
    has_faults = any(result.status in ("wrong", "failed") for result in own)
    return 130 if "note" in run.machine else int(has_faults)


def _left_out(config: RunConfig, peers: Sequence[str], every_backend: bool) -> Iterator[Result]:
    def skipped(device: str, library: str, reason: str) -> Result:
        return Result(Case("all", "", device, library, "", 0), status="skipped", reason=reason)

    for backend in grid.LIBRARIES if every_backend else ():
        try:
            pg.empty(0, backend=backend)
        except pg.BackendUnavailableError as error:
            yield skipped(backend, "all", str(error))
    devices = config.devices
    if config.subject in everyday.SWEEPS:
        devices = [*map(everyday.peers_device, devices)]
    present = {name for device in devices for name in library_names(device, peers)}
    for name in set(peers) - present:
        yield skipped("", name, "it runs on none of these devices")
