/* Has a malloc of its own, and uses each plugin in turn. Each maps memory, and is then unloaded. */
#include "scenario.h"
#include <dlfcn.h>
#include <sys/mman.h>

#ifdef PLUGIN
void work(void)
{
    keep(mmap(NULL, PLUGIN, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}
#else
static char arena[1 << 20] __attribute__((aligned(16)));
static size_t used;

void *malloc(size_t size)
{
    used += (size + 15) & ~15UL;
    return arena + used - ((size + 15) & ~15UL);
}

void *calloc(size_t count, size_t size)
{
    return malloc(count * size);
}

void free(void *block)
{
    (void)block;
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        void *plugin = dlopen(argv[i], RTLD_NOW);
        CHECK(plugin);
        ((void (*)(void))dlsym(plugin, "work"))();
        dlclose(plugin);
    }
    return 0;
}
#endif
