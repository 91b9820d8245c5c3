"""Refuses to work under another library's CUDA graph capture.

A graph would replay a launch with scratch that has since gone back to the pool.
"""

from sys import modules

from cupy.cuda.runtime import streamIsCapturing

# Handles 0 and 1 are the legacy default stream, which cannot be captured.
LEGACY_STREAM = 1
_REFUSAL = (
    "parallgo cannot run under another library's CUDA graph capture, since a replay would use "
    "memory that has been given to other arrays; make the call before or after the capture"
)


def refuse_capture(handle: int, device: int) -> None:
    """Raises if this stream is being captured, or PyTorch's current one on the device is."""
    if handle > LEGACY_STREAM and streamIsCapturing(handle):
        raise RuntimeError(_REFUSAL)
    if "torch" in modules and getattr(modules.get("torch.cuda"), "_initialized", False):
        # PyTorch's own kernels use this private call too. The public one takes microseconds.
        handle = modules["torch"]._C._cuda_getCurrentRawStream(device)
        if handle > LEGACY_STREAM and streamIsCapturing(handle):
            raise RuntimeError(_REFUSAL)
