"""Refuses to work under another library's CUDA graph capture.

A graph would replay a launch with scratch that has since gone back to the pool.
"""

from sys import modules

from cupy.cuda.runtime import streamIsCapturing

# Handles 0 and 1 are the legacy default stream, which cannot be captured.
LEGACY_STREAM = 1


def pytorch_stream(device: int) -> int:
    """The handle of PyTorch's current stream."""
    # PyTorch's own kernels use this private call too. The public one takes microseconds.
    handle: int = modules["torch"]._C._cuda_getCurrentRawStream(device)
    return handle


def refuse_capture(handle: int, device: int) -> None:
    """Raises if this stream is being captured, or PyTorch's current one on the device is."""
    is_capturing = handle > LEGACY_STREAM and streamIsCapturing(handle)
    if "torch" in modules and getattr(modules.get("torch.cuda"), "_initialized", False):
        handle = pytorch_stream(device)
        is_capturing = is_capturing or (handle > LEGACY_STREAM and streamIsCapturing(handle))
    if is_capturing:
        raise RuntimeError(
            "parallgo cannot run under another library's CUDA graph capture, since a replay would "
            "use memory that has been given to other arrays; to replay its calls, use "
            "parallgo.record, or make them before or after the capture"
        )
