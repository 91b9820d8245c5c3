// The form of a call in the comparison of the other algorithms. It returns its results' length.
//
// `n` and `m` are the lengths of the inputs. With one input, `m` is how many of its elements are
// positive, which lets a partition write both of its parts to one array.

#define FAMILY(name, A, B, Out, Second) \
    extern "C" int family_##name(Scratch scratch, size_t bytes, int n, int m, Array<A> a, \
                                 Array<B> b, Array<Out> out, Array<Second> second)
