"""`parallgo bench`."""

import shlex
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import parallgo as pg
from parallgo_bench.grid import DTYPES, OURS, QUICK, SIZES, THOROUGH
from parallgo_bench.report import pages
from parallgo_bench.survey import Request, carry_out, new_survey


def bench(options: Namespace, arguments: Sequence[str]) -> int:
    """Fails if a result of parallgo's is wrong. An interrupted run reports what it has."""
    effort = THOROUGH if options.full else QUICK
    request = Request(
        devices=[*dict.fromkeys(pg.empty(0, backend=name).device for name in options.devices)]
        or pg.devices(),
        libraries=options.peers and [OURS, *options.peers],
        dtypes=options.dtypes or (DTYPES if options.full else DTYPES[:1]),
        largest=options.largest or SIZES[-1 if options.full else -2],
        effort=replace(effort, patience=options.patience or effort.patience),
        tracks_all=options.full,
    )
    for path in (options.json, options.html):
        # Better now than after the wait.
        path.open("a").close()
    survey, status = new_survey(shlex.join(["parallgo", *arguments])), 130
    with suppress(KeyboardInterrupt):
        carry_out(request, survey)
        ours = (result for result in survey.results if result.case.library == OURS)
        status = int(any(result.status in ("wrong", "failed") for result in ours))
    options.json.write_text(survey.as_json(), "utf-8")
    options.html.write_text(pages.as_html(survey), "utf-8")
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    print(pages.as_text(survey), f"\n\nAll results: {options.html} and {options.json}")
    return status
