// CUDA's words for what the shared kernels need.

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

typedef u8 Word1;
typedef u16 Word2;
typedef u32 Word4;
typedef u64 Word8;
typedef uint4 Word16;
// Marked as streaming, reads are quicker in a scan and slower elsewhere.
#define READ(place) (SCAN ? __ldcs(place) : *(place))
#define WRITE(place, word) __stcs(place, word)

#define RESIDENT_GROUPS (REGISTERS ? 65536 / (THREADS * REGISTERS) : 0)
#define KERNEL(name) \
    extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_GROUPS) name(const Record record)
#define POINTER(k) record.at[k]
#define DEVICE static __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define SHARED __shared__
#define THREAD ((int)threadIdx.x)
#define GROUP blockIdx.x
#define BARRIER() __syncthreads()

#define ATOMIC_ADD(place, x) atomicAdd(place, x)
#define ATOMIC_OR(place, x) atomicOr(place, x)

#define F32(name) name##f
#define f32_from_bits(bits) __uint_as_float(bits)
#define f32_to_bits(x) __float_as_uint(x)
#define f64_from_bits(bits) __longlong_as_double(bits)
#define f64_to_bits(x) __double_as_longlong(x)
#define mulhi(x, y) __umul64hi(x, y)
#define leading_zeros(x) __clzll((u64)(x))
#define ones(x) __popc(x)
