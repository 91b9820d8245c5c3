#include <thrust/execution_policy.h>
#include <thrust/merge.h>
#include <thrust/partition.h>
#include <thrust/set_operations.h>

#include "cccl.h"
#include "family.h"

FAMILY(partition, float, void, float, void) {
    Ready ready{scratch};
    const auto policy = thrust::cuda::par_nosync(ready);
    thrust::stable_partition_copy(policy, a, a + n, out, out + m, IsPositive());
    return n;
}

#define OF_SORTED(name) \
    FAMILY(name, int, int, int, void) { \
        Ready ready{scratch}; \
        return thrust::name(thrust::cuda::par_nosync(ready), a, a + n, b, b + m, out) - out; \
    }

OF_SORTED(merge)
OF_SORTED(set_union)
OF_SORTED(set_intersection)
OF_SORTED(set_difference)
OF_SORTED(set_symmetric_difference)
