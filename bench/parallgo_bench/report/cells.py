"""How one number or result is written."""

import math

from parallgo_bench.grid import Result


def _three_digits(number: float) -> float:
    return float(f"{number:.3g}")


def rounded(number: float) -> str:
    number = _three_digits(number)
    return f"{number:,.{max(2 - math.floor(math.log10(number or 1)), 0)}f}"


def seconds(time: float) -> str:
    time = _three_digits(time)
    unit, scale = ("s", 1) if time >= 1 else ("ms", 1e3) if time >= 1e-3 else ("µs", 1e6)
    return f"{rounded(time * scale)} {unit}"


def count(size: float) -> str:
    power = round(math.log10(size or 1))
    return f"10^{power}" if size == 10.0**power else f"{size:,}"


def short_count(size: int) -> str:
    """In at most 7 characters."""
    exact = count(size)
    return exact if len(exact) <= 7 else f"{size:.3g}".replace("e+0", "e").replace("+", "")


def nbytes(size: float) -> str:
    power = min(int(math.log10(_three_digits(size) or 1)) // 3, 4)
    return f"{size / 1000**power:.3g} {('B', 'KB', 'MB', 'GB', 'TB')[power]}"


def value(result: Result) -> str:
    if result.value is None:
        return "WRONG" if result.status == "wrong" else result.status
    if result.unit == "seconds":
        return seconds(result.value)
    return nbytes(result.value) if result.unit == "bytes" else f"{result.value:.2g}"


def timed(result: Result) -> str:
    """With half of the spread, and a star if the data fits the cache."""
    spread = "" if result.spread is None else f" ±{result.spread / 2:.0%}"
    return value(result) + spread + (" *" if result.fits_cache else "")


def whole(result: Result) -> str:
    speed, share = result.gb_per_second, result.share_of_limit
    parts = (timed(result), speed and f"{rounded(speed)} GB/s", share and f"{share:.0%}")
    return ", ".join(part for part in parts if isinstance(part, str))
