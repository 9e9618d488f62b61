// Makes operator new fail, so that a new-handler runs and bad_alloc is thrown through the
// allocator. Both must reach the program, and the 8 MiB leaked with new[] afterwards must still be
// recorded.
#define OWN_LEAK_SITE
#include "hazard.h"
#include <cstdint>
#include <new>

struct alignas(256) Aligned {
    char bytes[4096];
};

static volatile size_t huge = SIZE_MAX / 4;
static int handler_calls;

NOINLINE static void leak_site()
{
    for (int i = 0; i < 128; i++)
        keep(new char[64 << 10]);
}

int main()
{
    for (int i = 1; i <= 50; i++) {
        std::set_new_handler([] {
            handler_calls++;
            churn(32);
            std::set_new_handler(nullptr);
        });
        try {
            keep(::operator new(huge));
            CHECK(!"operator new returned");
        } catch (const std::bad_alloc &) {
        }
        CHECK(handler_calls == i);
        CHECK(keep(::operator new(huge, std::nothrow)) == nullptr);
        auto *block = static_cast<Aligned *>(keep(new Aligned));
        CHECK(reinterpret_cast<uintptr_t>(block) % 256 == 0);
        delete block;
    }
    leak_site();
}
