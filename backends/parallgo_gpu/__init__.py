"""What CUDA and OpenCL share: the IR as C, the kernel files, and their launches."""
