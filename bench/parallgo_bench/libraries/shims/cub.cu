#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_transform.cuh>

#include "cccl.h"

// The kernel writes the total to page-locked memory, so no copy follows it.
template <class T> T sum(Scratch scratch, int n, T *x) {
    static T *total;
    if (!total) cudaHostAlloc(&total, sizeof(T), cudaHostAllocPortable | cudaHostAllocMapped);
    *total = NAN;
    size_t bytes = scratch_bytes(n);
    cub::DeviceReduce::Sum(scratch, bytes, x, total, n);
    finish();
    return *total;
}

template <class T> void scan(Scratch scratch, int n, T *x, T *out) {
    size_t bytes = scratch_bytes(n);
    cub::DeviceScan::InclusiveSum(scratch, bytes, x, out, n);
}

template <class T> void saxpy(Scratch, int n, T a, T *x, T *y, T *out) {
    cub::DeviceTransform::Transform(cuda::std::make_tuple(x, y), out, n, multiply_add(a));
}

#include "exports.h"

extern "C" int version() { return CUB_VERSION; }
