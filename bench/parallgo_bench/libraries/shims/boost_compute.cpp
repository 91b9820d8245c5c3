#include "boost_compute.h"

#include <boost/compute/algorithm/inclusive_scan.hpp>
#include <boost/compute/algorithm/reduce.hpp>
#include <boost/compute/algorithm/transform.hpp>
#include <boost/version.hpp>

template <class T> T sum(Scratch handle, int n, cl_mem x) {
    compute::command_queue queue(handle);
    T total = NAN;
    GUARDED(compute::reduce(at<T>(x), at<T>(x, n), &total, queue))
    return total;
}

template <class T> void scan(Scratch handle, int n, cl_mem x, cl_mem out) {
    compute::command_queue queue(handle);
    GUARDED(compute::inclusive_scan(at<T>(x), at<T>(x, n), at<T>(out), queue))
}

template <class T> void saxpy(Scratch handle, int n, T a, cl_mem x, cl_mem y, cl_mem out) {
    using compute::lambda::_1, compute::lambda::_2;
    compute::command_queue queue(handle);
    GUARDED(compute::transform(at<T>(x), at<T>(x, n), at<T>(y), at<T>(out), a * _1 + _2, queue))
}

#include "exports.h"

extern "C" int version() { return BOOST_VERSION; }
