#include <cub/device/device_histogram.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#include <cub/device/device_select.cuh>

#include "cccl.h"
#include "family.h"

// The kernel writes its count to page-locked memory, so no copy follows it.
template <class Launch> int counted(Launch launch) {
    static int *count;
    if (!count) cudaHostAlloc(&count, sizeof(int), cudaHostAllocPortable | cudaHostAllocMapped);
    *count = 0;
    launch(count);
    finish();
    return *count;
}

FAMILY(copy_if, float, void, float, void) {
    return counted([&](int *count) {
        cub::DeviceSelect::If(scratch, bytes, a, out, count, n, IsPositive());
    });
}

FAMILY(unique, int, void, int, void) {
    return counted([&](int *count) { cub::DeviceSelect::Unique(scratch, bytes, a, out, count, n); });
}

FAMILY(reduce_by_key, int, float, int, float) {
    return counted([&](int *count) {
        cuda::std::plus<float> plus;
        cub::DeviceReduce::ReduceByKey(scratch, bytes, a, out, b, second, count, plus, n);
    });
}

FAMILY(scan_by_key, int, float, float, void) {
    cub::DeviceScan::InclusiveSumByKey(scratch, bytes, a, b, out, n);
    return n;
}

FAMILY(segmented_reduce, float, long, float, void) {
    cub::DeviceSegmentedReduce::Sum(scratch, bytes, a, out, m - 1, b, b + 1);
    return m - 1;
}

FAMILY(sort_int32, int, void, int, void) {
    cub::DeviceRadixSort::SortKeys(scratch, bytes, a, out, n);
    return n;
}

FAMILY(sort_float32, float, void, float, void) {
    cub::DeviceRadixSort::SortKeys(scratch, bytes, a, out, n);
    return n;
}

FAMILY(sort_by_key, int, float, int, float) {
    cub::DeviceRadixSort::SortPairs(scratch, bytes, a, out, b, second, n);
    return n;
}

// In 32-bit counts, which are the quickest.
FAMILY(histogram, float, void, int, void) {
    cub::DeviceHistogram::HistogramEven(scratch, bytes, a, out, 257, 0.0f, 1.0f, n);
    return 256;
}
