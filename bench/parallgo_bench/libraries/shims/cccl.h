// What the shims of CUB and Thrust share. They work on the default stream.

#include <cuda/functional>
#include <utility>

using Scratch = char *;
template <class T> using Array = T *;

// More than either library's reduce or scan asks for.
extern "C" int scratch_bytes(int n) { return n / 16 + (1 << 20); }

extern "C" void finish() { cudaStreamSynchronize(0); }

// Hands out the ready scratch, where Thrust would call cudaMalloc and cudaFree.
struct Ready {
    using value_type = char;
    Scratch next;
    char *allocate(std::ptrdiff_t bytes) { return std::exchange(next, next + (bytes | 255) + 1); }
    void deallocate(char *, size_t) {}
};

struct IsPositive {
    __host__ __device__ bool operator()(float x) const { return x > 0; }
};

template <class T> struct MultiplyAdd {
    T a;
    __device__ T operator()(T x, T y) const { return a * x + y; }
};

// This promise lets a transform use its fastest loads.
template <class T> auto multiply_add(T a) {
    return cuda::proclaim_copyable_arguments(MultiplyAdd<T>{a});
}
