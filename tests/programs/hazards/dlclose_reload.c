/* Reloads a library one page lower, so a small-frame function lands where a large-frame one was.
 * Unwind rules remembered by address are then wrong; using them must not crash the program. */
#include "hazard.h"
#include <dlfcn.h>
#include <sys/mman.h>

static char *reserve(size_t size)
{
    char *p = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(p != MAP_FAILED);
    return p;
}

static void work(void)
{
    churn(256);
}

static void call(void *lib, const char *name)
{
    CHECK(lib != NULL);
    void (*entry)(void (*)(void)) = (void (*)(void (*)(void)))dlsym(lib, name);
    CHECK(entry != NULL);
    entry(work);
}

int main(int argc, char **argv)
{
    size_t page = (size_t)getpagesize();
    CHECK(argc == 2);
    work();
    char *window = reserve(64 * page);
    for (int i = 0; i < 20000 && reserve(page) > window; i++)
        continue; /* plug every gap above the window, so the library is placed in it */
    munmap(window, 64 * page);

    void *lib = dlopen(argv[1], RTLD_NOW);
    call(lib, "large_frame");
    CHECK(dlclose(lib) == 0);
    reserve(page);
    lib = dlopen(argv[1], RTLD_NOW);
    call(lib, "small_frame_before");
    call(lib, "small_frame_after");
    leak_site();
    return 0;
}
