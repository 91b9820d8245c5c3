#include "boost_compute.h"

#include <boost/compute/algorithm.hpp>

#include "family.h"

using compute::lambda::_1;

#define RETURN(length) \
    compute::command_queue queue(scratch); \
    GUARDED(return length) \
    return 0;

FAMILY(copy_if, float, void, float, void) {
    RETURN(copy_if(at<float>(a), at<float>(a, n), at<float>(out), _1 > 0, queue).get_index())
}

FAMILY(unique, int, void, int, void) {
    RETURN(unique_copy(at<int>(a), at<int>(a, n), at<int>(out), queue).get_index())
}

FAMILY(partition, float, void, float, void) {
    const auto yes = at<float>(out), no = at<float>(out, m);
    RETURN((partition_copy(at<float>(a), at<float>(a, n), yes, no, _1 > 0, queue), n))
}

FAMILY(reduce_by_key, int, float, int, float) {
    const auto keys = at<int>(out);
    const auto totals = at<float>(second);
    RETURN(reduce_by_key(at<int>(a), at<int>(a, n), at<float>(b), keys, totals, queue).first - keys)
}

// Its sorts work in place, and so follow a copy.
template <class T> auto copied(cl_mem from, cl_mem to, int n, compute::command_queue &queue) {
    queue.enqueue_copy_buffer(compute::buffer(from), compute::buffer(to), 0, 0, n * sizeof(T));
    return at<T>(to);
}

FAMILY(sort_int32, int, void, int, void) {
    RETURN((sort(copied<int>(a, out, n, queue), at<int>(out, n), queue), n))
}

FAMILY(sort_float32, float, void, float, void) {
    RETURN((sort(copied<float>(a, out, n, queue), at<float>(out, n), queue), n))
}

FAMILY(sort_by_key, int, float, int, float) {
    RETURN((stable_sort_by_key(copied<int>(a, out, n, queue), at<int>(out, n),
                               copied<float>(b, second, n, queue), queue), n))
}

#define OF_SORTED(name) \
    FAMILY(name, int, int, int, void) { \
        const auto first = at<int>(out); \
        RETURN(name(at<int>(a), at<int>(a, n), at<int>(b), at<int>(b, m), first, queue) - first) \
    }

OF_SORTED(merge)
OF_SORTED(set_union)
OF_SORTED(set_intersection)
OF_SORTED(set_difference)
OF_SORTED(set_symmetric_difference)
