// The types and macros of the shared kernels, in CUDA.

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

// Evict-first loads (__ldcs) are quicker in a scan, and slower elsewhere.
#define READ(place) (SCAN ? __ldcs(place) : *(place))
#define WRITE __stcs

#define RESIDENT_GROUPS (REGISTERS ? 65536 / (THREADS * REGISTERS) : 0)
#define KERNEL(name) \
    extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_GROUPS) \
    name(const Params params, const i64 *launch_guard)
#define POINTER(k) params.at[k]
#define DEVICE static __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define SHARED __shared__
#define THREAD ((int)threadIdx.x)
#define GROUP blockIdx.x
#define BARRIER() __syncthreads()

// Programmatic dependent launch: in a graph, a kernel starts as the groups of the one before it end,
// and waits here for their writes. In any other launch it does nothing.
#if __CUDA_ARCH__ >= 900
#define AWAIT_EARLIER_KERNEL asm volatile("griddepcontrol.wait;" ::: "memory")
#else
#define AWAIT_EARLIER_KERNEL
#endif
// A recorded launch may be given a word that says whether it is needed.
#define ENTER_KERNEL AWAIT_EARLIER_KERNEL; if (launch_guard && !*launch_guard) return

#define ATOMIC_ADD atomicAdd
#define ATOMIC_MAX atomicMax
#define ATOMIC_OR atomicOr
#define ATOMIC_XOR atomicXor
#define ATOMIC_CAS atomicCAS
#define WIDE_ATOMIC_ADD atomicAdd
#define WIDE_ATOMIC_MAX atomicMax

#define F32(name) name##f
#define f32_from_bits __uint_as_float
#define f32_to_bits __float_as_uint
#define f64_from_bits __longlong_as_double
#define f64_to_bits __double_as_longlong
#define mulhi __umul64hi
#define leading_zeros(x) __clzll((u64)(x))
#define POPCOUNT __popc

// The steps of a correctly rounded division, without its branch for extreme exponents.
DEVICE f32 moderate_quotient(f32 a, f32 b) {
    f32 inverse;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(b));
    inverse = fmaf(inverse, fmaf(-b, inverse, 1), inverse);
    const f32 quotient = a * inverse;
    return fmaf(inverse, fmaf(-b, quotient, a), quotient);
}

DEVICE f32 from_half(u16 word) {
    f32 number;
    asm("cvt.f32.f16 %0, %1;" : "=f"(number) : "h"(word));
    return number;
}

DEVICE u16 to_half(f32 number) {
    u16 word;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(word) : "f"(number));
    return word;
}
