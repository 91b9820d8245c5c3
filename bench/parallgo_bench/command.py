"""`parallgo bench`."""

import shlex
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import replace

import parallgo as pg
from parallgo_bench.grid import (
    DTYPES,
    FAMILY_LIBRARIES,
    LIBRARIES,
    OURS,
    PEERS,
    QUICK,
    SIZES,
    THOROUGH,
    Case,
    Result,
)
from parallgo_bench.report import markdown, pages, terminal
from parallgo_bench.survey import Request, carry_out, new_survey

# The libraries that a subject loads, unless it is all of them.
_LIBRARIES = {
    "family": FAMILY_LIBRARIES,
    "functions": (OURS, "NumPy", "CuPy", "PyOpenCL"),
    "dask": (OURS,),
}


def bench(options: Namespace, arguments: Sequence[str]) -> int:
    """Fails if a result of parallgo's is wrong. An interrupted run reports what it has."""
    effort = THOROUGH if options.full else QUICK
    names = ["cpu"] if options.subject == "dask" else options.devices
    libraries = _LIBRARIES.get(options.subject, ())
    request = Request(
        devices=[*dict.fromkeys(pg.empty(0, backend=name).device for name in names)]
        or pg.devices(),
        libraries=[OURS, *options.peers] if options.peers else libraries,
        dtypes=options.dtypes or (DTYPES if options.full else DTYPES[:1]),
        largest=options.largest or SIZES[-1 if options.full else -2],
        effort=replace(effort, patience=options.patience or effort.patience),
        tracks_all=options.full,
        subject=options.subject,
    )
    for path in filter(None, (options.json, options.html, options.markdown)):
        # Better now than after the wait.
        path.open("a").close()
    survey = new_survey(options.subject, shlex.join(["parallgo", *arguments]))
    survey.results += _left_out(request, options.peers, every_backend=not names)
    try:
        carry_out(request, survey)
    except KeyboardInterrupt:
        survey.machine["note"] = "INTERRUPTED, so these results are partial"
    finally:
        options.json.write_text(survey.as_json(), "utf-8")
        options.html.write_text(pages.as_html(survey), "utf-8")
        if options.markdown:
            markdown.write(survey, options.markdown)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    print(
        f"{terminal.as_text(survey)}\nThe method and all results: {options.html} and {options.json}"
    )
    own = (result for result in survey.results if result.case.library not in (*PEERS, "SciPy"))
    has_faults = any(result.status in ("wrong", "failed") for result in own)
    return 130 if "note" in survey.machine else int(has_faults)


def _left_out(request: Request, peers: Sequence[str], every_backend: bool) -> Iterator[Result]:
    def skipped(device: str, library: str, reason: str) -> Result:
        return Result(Case("all", "", device, library, "", 0), status="skipped", reason=reason)

    for backend in LIBRARIES if every_backend else ():
        try:
            pg.empty(0, backend=backend)
        except pg.BackendUnavailableError as error:
            yield skipped(backend, "all", str(error))
    present = {name for device in request.devices for name in LIBRARIES[device.backend]}
    for name in set(peers) - present:
        yield skipped("", name, "it runs on none of these devices")
