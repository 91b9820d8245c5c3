// The types and macros of the shared kernels, in OpenCL.

#pragma OPENCL FP_CONTRACT OFF

// Intel's compiler for CPUs regroups the float sums of any loop that it vectorises, unasked.
// No option forbids that, so every loop gets the pragma that does.
#ifdef REGROUPS_LOOPS
#define for _Pragma("clang loop vectorize(disable) interleave(disable)") for
#define while _Pragma("clang loop vectorize(disable) interleave(disable)") while
#endif

// Mesa's rusticl leaves a struct's tail padding out of its size, unless that is a member.
#ifdef IGNORES_PADDING
#define PADDING(bytes) u8 padding[bytes];
#endif

typedef char i8;
typedef short i16;
typedef int i32;
typedef long i64;
typedef uchar u8;
typedef ushort u16;
typedef uint u32;
typedef ulong u64;
typedef float f32;
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double f64;
#endif

#define READ(place) (*(place))
#define WRITE(place, word) (*(place) = (word))

// A struct cannot carry pointers in, so each is a buffer, with its offset in `params`.
#define BUFFER(k) , global u8 *buffer##k
#define KERNEL(name) \
    kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) \
    void name(const Params params EACH_POINTER(BUFFER))
#define POINTER(k) (buffer##k + params.at[k])
#define DEVICE static inline __attribute__((always_inline))
#define GLOBAL global
#define LOCAL local
#define SHARED local
#define THREAD ((int)get_local_id(0))
#define GROUP get_group_id(0)
// Global too, since in place one thread may overwrite what another has read.
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)

#define ATOMIC_ADD atomic_add
#define ATOMIC_MAX atomic_max
#define ATOMIC_OR atomic_or
#define ATOMIC_XOR atomic_xor
#define ATOMIC_CAS atomic_cmpxchg
#ifdef cl_khr_int64_extended_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
#endif
#define WIDE_ATOMIC_ADD atom_add
#define WIDE_ATOMIC_MAX atom_max

#define F32(name) name
#define f32_from_bits as_float
#define f32_to_bits as_uint
#define f64_from_bits as_double
#define f64_to_bits as_ulong
#define mulhi mul_hi
#define leading_zeros(x) ((int)clz((u64)(x)))
#define POPCOUNT popcount
#define moderate_quotient(a, b) ((a) / (b))

DEVICE f32 from_half(u16 word) { return vload_half(0, (const half *)&word); }

DEVICE u16 to_half(f32 number) {
    u16 word;
    vstore_half_rte(number, 0, (half *)&word);
    return word;
}
