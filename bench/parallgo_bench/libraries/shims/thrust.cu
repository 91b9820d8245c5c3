#include <thrust/execution_policy.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/transform.h>

#include "cccl.h"

// Hands out the ready scratch, where Thrust would call cudaMalloc and cudaFree.
struct Ready {
    using value_type = char;
    Scratch next;
    char *allocate(std::ptrdiff_t bytes) { return std::exchange(next, next + (bytes | 255) + 1); }
    void deallocate(char *, size_t) {}
};

template <class T> T sum(Scratch scratch, int n, T *x) {
    Ready ready{scratch};
    return thrust::reduce(thrust::cuda::par_nosync(ready), x, x + n);
}

template <class T> void scan(Scratch scratch, int n, T *x, T *out) {
    Ready ready{scratch};
    thrust::inclusive_scan(thrust::cuda::par_nosync(ready), x, x + n, out);
}

template <class T> void saxpy(Scratch, int n, T a, T *x, T *y, T *out) {
    thrust::transform(thrust::cuda::par_nosync, x, x + n, y, out, multiply_add(a));
}

#include "exports.h"

extern "C" int version() { return THRUST_VERSION; }
