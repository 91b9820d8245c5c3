"""What CUDA and OpenCL share: the typed form as C, the kernel files, and their launch plans."""
