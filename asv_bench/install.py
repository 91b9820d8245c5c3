"""`python install.py WHEEL`: parallgo with PoCL, and with CuPy if NVIDIA's driver is there."""

import ctypes
import subprocess
import sys


def extras() -> list[str]:
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return ["pocl"]
    # The version is 1000 * major + 10 * minor. A driver also runs what was built for older ones.
    major = min(version.value // 1000, 13)
    return ["pocl", f"cuda{major}"] if major >= 12 else ["pocl"]


if __name__ == "__main__":
    wheel = f"{sys.argv[1]}[{','.join(extras())}]"
    subprocess.run([sys.executable, "-m", "pip", "install", wheel], check=True)
