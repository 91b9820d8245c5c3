// What the shims of Boost.Compute share.

#define CL_TARGET_OPENCL_VERSION 120

#include <boost/compute/iterator/buffer_iterator.hpp>
#include <boost/compute/lambda.hpp>

namespace compute = boost::compute;

// Boost.Compute takes no scratch: it allocates its own at each call.
using Scratch = cl_command_queue;
template <class T> using Array = cl_mem;

// An exception cannot cross ctypes. The result is then missing, and fails its check.
#define GUARDED(statement) try { statement; } catch (const std::exception &) {}

template <class T> auto at(cl_mem array, int index = 0) {
    return compute::make_buffer_iterator<T>(compute::buffer(array), index);
}
