"""CUDA source to machine code. NVRTC is called directly, since CuPy always flushes subnormals."""

from importlib.resources import files

from cupy.cuda import nvrtc

from parallgo.base import kernel_cache

_DIALECT = (files("parallgo_cuda") / "dialect.h").read_text()
_EXACT = ("--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true")


def compiled(source: str, capability: int) -> bytes:
    """A cubin; or PTX, which the driver finishes, for a GPU that is newer than NVRTC."""
    known = max((a for a in nvrtc.getSupportedArchs() if a <= capability), default=capability)
    is_native = known == capability
    options = (*_EXACT, f"--gpu-architecture={'sm' if is_native else 'compute'}_{known}")
    source = _DIALECT + source

    def build() -> bytes:
        program = nvrtc.createProgram(source, "parallgo.cu", [], [])
        try:
            nvrtc.compileProgram(program, options)
            # CuPy leaves off the last byte of both, a zero.
            return bytes((nvrtc.getCUBIN if is_native else nvrtc.getPTX)(program)) + b"\0"
        except nvrtc.NVRTCError as error:
            raise RuntimeError(f"NVRTC failed: {error}\n{nvrtc.getProgramLog(program)}") from None
        finally:
            nvrtc.destroyProgram(program)

    return kernel_cache.fetch((source, options, nvrtc.getVersion()), build)
