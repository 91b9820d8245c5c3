// Exports a shim's sum, scan and saxpy templates for both types. Each takes its scratch first.
// Its `version()` is major * 100000 + minor * 100 + patch.

#define EXPORT(T, type) \
    extern "C" T sum_##type(Scratch s, int n, Array<T> x) { return sum<T>(s, n, x); } \
    extern "C" void scan_##type(Scratch s, int n, Array<T> x, Array<T> out) { \
        scan<T>(s, n, x, out); \
    } \
    extern "C" void saxpy_##type(Scratch s, int n, T a, Array<T> x, Array<T> y, Array<T> out) { \
        saxpy<T>(s, n, a, x, y, out); \
    }

EXPORT(float, float32)
EXPORT(double, float64)
