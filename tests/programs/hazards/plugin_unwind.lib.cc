// Library for plugin_unwind: leaves a scope by exception and by pthread_exit.
// Each function adds one to the caller's counter from a destructor.
#include <pthread.h>
#include <stdexcept>

namespace
{
struct Counted {
    void *counter;
    ~Counted()
    {
        ++*static_cast<int *>(counter);
    }
};
} // namespace

extern "C" void *throw_and_catch(void *counter)
{
    try {
        [[maybe_unused]] Counted scope{counter};
        throw std::runtime_error("expected");
    } catch (const std::exception &) {
    }
    return nullptr;
}

extern "C" void *exit_thread(void *counter)
{
    [[maybe_unused]] Counted scope{counter};
    pthread_exit(nullptr);
}
