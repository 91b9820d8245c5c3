"""What differs between OpenCL drivers: which devices can be used, and how to compile for each."""

import re
from typing import Any

import pyopencl as cl

# The platforms whose compilers have the builtins that the kernels in `cores/` use.
_VECTOR_PLATFORMS = ("Portable Computing Language", "Intel(R) OpenCL")


def is_gpu(device: Any) -> bool:
    return bool(device.type & cl.device_type.GPU)


def is_accelerator(device: Any) -> bool:
    return not device.type & (cl.device_type.GPU | cl.device_type.CPU)


def why_unusable(device: Any) -> str | None:
    """Why the device cannot run the kernels, if it cannot."""
    if not device.available:
        return "its driver says that it is not available"
    if not device.compiler_available:
        return "its driver has no compiler"
    if re.match(r"OpenCL 1\.[01]\b", device.version):
        return f"it has {device.version.strip()}, and the kernels need OpenCL 1.2"
    if device.profile == "EMBEDDED_PROFILE" and "cles_khr_int64" not in device.extensions:
        return "it has no 64-bit integers"
    if "llvmpipe" in device.name:
        return "Mesa's software driver silently ends a loop after 65,535 turns"
    # PoCL names its target here. On x86, LLVM refuses to compile for "generic".
    if re.search(r"HSTR: \S*x86_64\S*-generic$", device.version):
        return "this PoCL is too old to compile for this processor; conda-forge has a newer one"
    return None


def takes_vectors(device: Any) -> bool:
    """Whether it is a CPU that compiles the kernels in `cores/`."""
    is_cpu = not is_gpu(device) and not is_accelerator(device)
    return is_cpu and device.platform.name in _VECTOR_PLATFORMS


def build_options(device: Any) -> list[str]:
    options = ["-w"]
    if device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
        options.append("-cl-fp32-correctly-rounded-divide-sqrt")
    if device.platform.vendor.startswith("Intel") and not is_gpu(device):
        options.append("-DREGROUPS_LOOPS")
    if device.platform.vendor.startswith("Mesa"):
        options.append("-DIGNORES_PADDING")
    return options
