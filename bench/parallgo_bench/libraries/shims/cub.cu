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

// So many calls of sum, scan or saxpy in a row, from x to y. None waits.
static void enqueue(cudaStream_t stream, Scratch s, int n, int work, int times, float a, float *x,
                    float *y) {
    for (int k = 0; k < times; k++) {
        size_t bytes = scratch_bytes(n);
        const auto both = cuda::std::make_tuple(x, y);
        if (work == 0) cub::DeviceReduce::Sum(s, bytes, x, y, n, stream);
        if (work == 1) cub::DeviceScan::InclusiveSum(s, bytes, x, y, n, stream);
        if (work == 2) cub::DeviceTransform::Transform(both, y, n, multiply_add(a), stream);
    }
}

extern "C" void loop(Scratch s, int n, int work, int times, float a, float *x, float *y) {
    enqueue(0, s, n, work, times, a, x, y);
}

// The same calls, as a CUDA graph.
extern "C" cudaGraphExec_t capture(Scratch s, int n, int work, int times, float a, float *x,
                                   float *y) {
    cudaGraph_t graph;
    cudaGraphExec_t ready = nullptr;
    cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeRelaxed);
    enqueue(cudaStreamPerThread, s, n, work, times, a, x, y);
    cudaStreamEndCapture(cudaStreamPerThread, &graph);
    cudaGraphInstantiateWithFlags(&ready, graph, 0);
    cudaGraphDestroy(graph);
    return ready;
}

extern "C" void replay(cudaGraphExec_t graph) { cudaGraphLaunch(graph, 0); }
