// Vectors of 16 lanes. Every OpenCL compiler for CPUs is built on Clang, whose builtins give
// single instructions where the standard library's functions go lane by lane.
//
// No vector may be passed to that library. On a CPU newer than its compiler, such as Zen 4 under
// PoCL 3.0, it expects them in other registers than a kernel uses.

#define PACK 16
#define VECTOR(name, type) \
    typedef type##16 name##x16; \
    typedef type##16 __attribute__((aligned(1))) unaligned_##name;
VECTOR(i8, char) VECTOR(i16, short) VECTOR(i32, int) VECTOR(i64, long)
VECTOR(u8, uchar) VECTOR(u16, ushort) VECTOR(u32, uint) VECTOR(u64, ulong)
VECTOR(f32, float)
#ifdef cl_khr_fp64
VECTOR(f64, double)
#endif

#define CONVERT(x, type) __builtin_convertvector(x, type##x16)
#define BITCAST(x, type) __builtin_astype(x, type##x16)
#define TRUTH(mask) (CONVERT(mask, u8) & (u8)1)
#define EACH_LANE(F, n) F(0, n), F(1, n), F(2, n), F(3, n), F(4, n), F(5, n), F(6, n), F(7, n), \
    F(8, n), F(9, n), F(10, n), F(11, n), F(12, n), F(13, n), F(14, n), F(15, n)
#define PLUS(lane, n) (lane + n)
#define LANE ((i32x16)(EACH_LANE(PLUS, 0)))

DEVICE bool any_lane(u8x16 truths) { return as_ulong2(truths).x | as_ulong2(truths).y; }

// The fused multiply-add: by x86's instruction on 32 bytes at a time, or else lane by lane.
#ifdef __FMA__
#define FMA_OF(instruction, part) __builtin_ia32_##instruction(a.part, b.part, c.part)
#define FMA_f32 FMA_OF(vfmaddps256, lo), FMA_OF(vfmaddps256, hi)
#define FMA_f64 FMA_OF(vfmaddpd256, lo.lo), FMA_OF(vfmaddpd256, lo.hi), \
    FMA_OF(vfmaddpd256, hi.lo), FMA_OF(vfmaddpd256, hi.hi)
#else
#define FMA_OF(lane, builtin) builtin(a[lane], b[lane], c[lane])
#define FMA_f32 EACH_LANE(FMA_OF, __builtin_fmaf)
#define FMA_f64 EACH_LANE(FMA_OF, __builtin_fma)
#endif
DEVICE f32x16 fma_f32x16(f32x16 a, f32x16 b, f32x16 c) { return (f32x16)(FMA_f32); }
#ifdef cl_khr_fp64
DEVICE f64x16 fma_f64x16(f64x16 a, f64x16 b, f64x16 c) { return (f64x16)(FMA_f64); }
#endif

// The conversions of float16, likewise.
#ifdef __F16C__
#define FROM_HALVES(words) __builtin_ia32_vcvtph2ps256(__builtin_astype(words, short8))
#define TO_HALVES(numbers) __builtin_astype(__builtin_ia32_vcvtps2ph256(numbers, 0), ushort8)
DEVICE f32x16 pack_from_half(u16x16 x) { return (f32x16)(FROM_HALVES(x.lo), FROM_HALVES(x.hi)); }
DEVICE u16x16 pack_to_half(f32x16 x) { return (u16x16)(TO_HALVES(x.lo), TO_HALVES(x.hi)); }
#else
#define CONVERTED(lane, function) function(x[lane])
DEVICE f32x16 pack_from_half(u16x16 x) { return (f32x16)(EACH_LANE(CONVERTED, from_half)); }
DEVICE u16x16 pack_to_half(f32x16 x) { return (u16x16)(EACH_LANE(CONVERTED, to_half)); }
#endif
