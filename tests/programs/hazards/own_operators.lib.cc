// Library for own_operators: replaces new and delete, and counts the calls that reach them.
#include <cstdlib>

static volatile int calls;

__attribute__((noipa)) void *operator new(std::size_t size)
{
    calls = calls + 1;
    return std::malloc(size);
}

__attribute__((noipa)) void operator delete(void *block) noexcept
{
    calls = calls + 1;
    std::free(block);
}

extern "C" int count_calls()
{
    void *volatile block = ::operator new(100);
    ::operator delete(block);
    return calls;
}
