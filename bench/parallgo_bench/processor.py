"""The processor's name and cache size, which are known only on Linux."""

import os
import re
from pathlib import Path

CPUS, CPUINFO = Path("/sys/devices/system/cpu"), Path("/proc/cpuinfo")


def name() -> str:
    text = CPUINFO.read_text() if CPUINFO.exists() else ""
    return next(iter(re.findall(r"model name\s*: (.+)", text)), "unknown")


def cache_bytes() -> int:
    """The last-level caches of the cores that this process may use, together; or 0.

    The C library's `sysconf` would give a whole socket's, of which a virtual machine has a part.
    """
    if not CPUS.exists():
        return 0
    files = (f for cpu in os.sched_getaffinity(0) for f in CPUS.glob(f"cpu{cpu}/cache/*/size"))
    # By each cache's level and the cores that share it. A size is written as "32768K".
    kibibytes = {
        (int(_beside(file, "level")), _beside(file, "shared_cpu_list")): int(file.read_text()[:-2])
        for file in files
    }
    last = max((level for level, _ in kibibytes), default=0)
    return 1024 * sum(size for (level, _), size in kibibytes.items() if level == last)


def _beside(file: Path, name: str) -> str:
    return file.with_name(name).read_text()
