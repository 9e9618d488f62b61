// Uses every operator new and delete. Each site makes one block for each way of deleting it, and
// one more that it keeps.
#include "scenario.h"
#include <new>

static const std::align_val_t ALIGN{64};

#define PLAIN(name, size, brackets, ...)                                                           \
    SITE(name)                                                                                     \
    {                                                                                              \
        void *block[4];                                                                            \
        for (void *&one : block)                                                                   \
            one = keep(::operator new brackets(size, ##__VA_ARGS__));                              \
        ::operator delete brackets(block[0]);                                                      \
        ::operator delete brackets(block[1], size_t{size});                                        \
        ::operator delete brackets(block[2], std::nothrow);                                        \
    }

#define ALIGNED(name, size, brackets, ...)                                                         \
    SITE(name)                                                                                     \
    {                                                                                              \
        void *block[4];                                                                            \
        for (void *&one : block)                                                                   \
            one = keep(::operator new brackets(size, ALIGN, ##__VA_ARGS__));                       \
        ::operator delete brackets(block[0], ALIGN);                                               \
        ::operator delete brackets(block[1], size_t{size}, ALIGN);                                 \
        ::operator delete brackets(block[2], ALIGN, std::nothrow);                                 \
    }

extern "C" {
PLAIN(by_empty, 0, )
PLAIN(by_new, 1001, )
PLAIN(by_array, 1002, [])
PLAIN(by_nothrow, 1003, , std::nothrow)
PLAIN(by_array_nothrow, 1004, [], std::nothrow)
ALIGNED(by_aligned, 1005, )
ALIGNED(by_aligned_array, 1006, [])
ALIGNED(by_aligned_nothrow, 1007, , std::nothrow)
ALIGNED(by_aligned_array_nothrow, 1024, [], std::nothrow)
}

int main()
{
    by_empty(), by_new(), by_array(), by_nothrow(), by_array_nothrow();
    by_aligned(), by_aligned_array(), by_aligned_nothrow(), by_aligned_array_nothrow();
#ifdef NO_EXCEPTIONS
    return 0;
#endif
    try {
        keep(::operator new(reinterpret_cast<size_t>(keep(reinterpret_cast<void *>(1UL << 60)))));
    } catch (const std::bad_alloc &) {
        return 0;
    }
    return 1;
}
