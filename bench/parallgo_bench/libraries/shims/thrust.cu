#include <thrust/execution_policy.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/transform.h>

#include "cccl.h"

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
