/* A C program loads a C++ library that has its own operator new.
 * The library must get its own, as it does unprofiled. */
#include "hazard.h"
#include <dlfcn.h>

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    int has_global_new = dlsym(RTLD_DEFAULT, "_ZSt9terminatev") || dlsym(RTLD_DEFAULT, "mi_malloc");
    void *lib = dlopen(argv[1], RTLD_NOW);
    CHECK(lib != NULL);
    int (*count_calls)(void) = (int (*)(void))dlsym(lib, "count_calls");
    CHECK(count_calls && count_calls() == (has_global_new ? 0 : 2));
    leak_site();
    return 0;
}
