#include <functional>
#include <oneapi/tbb/blocked_range.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/parallel_reduce.h>
#include <oneapi/tbb/parallel_scan.h>
#include <oneapi/tbb/version.h>

using Scratch = void *;
template <class T> using Array = T *;
using Range = tbb::blocked_range<int>;

// Of grains from 32 KB to 512 KB, this was the best overall on 2 cores and on 16.
template <class T> Range whole(int n) { return Range(0, n, (1 << 17) / sizeof(T)); }

// Fixed shares stay in their cores' caches. Past that, stealing evens out the cores.
template <class T, class Run> auto partitioned(int n, Run run) {
    if (n * sizeof(T) < 1 << 24) return run(whole<T>(n), tbb::static_partitioner());
    return run(whole<T>(n), tbb::auto_partitioner());
}

// Several vectors of totals at once, which hides the latency of an addition.
template <class T> T total_of(const T *x, Range range) {
    constexpr int LANES = 256 / sizeof(T);
    T lanes[LANES] = {}, total = 0;
    int i = range.begin();
    for (; i + LANES <= range.end(); i += LANES)
#pragma GCC unroll 64
        for (int k = 0; k < LANES; k++) lanes[k] += x[i + k];
#pragma omp simd reduction(+ : total)
    for (int k = 0; k < LANES; k++) total += lanes[k];
    for (; i < range.end(); i++) total += x[i];
    return total;
}

template <class T> T sum(Scratch, int n, T *x) {
    const auto part = [=](Range range, T before) { return before + total_of(x, range); };
    return partitioned<T>(n, [=](Range all, auto shares) {
        return tbb::parallel_reduce(all, T(0), part, std::plus<T>(), shares);
    });
}

template <class T> T scan_after(T total, const T *x, T *out, int n) {
#pragma omp simd reduction(inscan, + : total)
    for (int i = 0; i < n; i++) {
        total += x[i];
#pragma omp scan inclusive(total)
        out[i] = total;
    }
    return total;
}

template <class T> void scan(Scratch, int n, T *x, T *out) {
    const auto part = [=](Range range, T before, bool is_final) {
        if (!is_final) return before + total_of(x, range);
        return scan_after(before, x + range.begin(), out + range.begin(), range.size());
    };
    tbb::parallel_scan(whole<T>(n), T(0), part, std::plus<T>());
}

template <class T> void saxpy(Scratch, int n, T a, T *x, T *y, T *out) {
    const auto part = [=](Range range) {
#pragma omp simd
        for (int i = range.begin(); i < range.end(); i++) out[i] = a * x[i] + y[i];
    };
    partitioned<T>(n, [=](Range all, auto shares) { tbb::parallel_for(all, part, shares); });
}

#include "exports.h"

extern "C" void use_threads(int threads) {
    static tbb::global_control limit(tbb::global_control::max_allowed_parallelism, threads);
}

extern "C" int version() { return TBB_VERSION_MAJOR * 100000 + TBB_VERSION_MINOR * 100; }

// So many calls of sum, scan or saxpy in a row, from x to y.
extern "C" void loop(Scratch s, int n, int work, int times, float a, float *x, float *y) {
    for (int k = 0; k < times; k++) {
        if (work == 0) *y = sum(s, n, x);
        if (work == 1) scan(s, n, x, y);
        if (work == 2) saxpy(s, n, a, x, y, y);
        // Keeps the compiler from merging the calls.
        asm volatile("" ::: "memory");
    }
}
