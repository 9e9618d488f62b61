/* With -DENTRY, a library that allocates. Without, a program that loads, calls and unloads each
 * library named after it, so that they follow one another at one address. */
#include <dlfcn.h>
#include <stdlib.h>

#ifdef ENTRY
void *volatile kept;

__attribute__((noinline)) static void ENTRY(size_t size)
{
    kept = malloc(size);
}

void run(size_t size)
{
    ENTRY(size);
}
#else
int main(int count, char **words)
{
    for (int i = 1; i < count; i++) {
        void *library = dlopen(words[i], RTLD_NOW);
        if (!library)
            return 1;
        void (*run)(size_t) = (void (*)(size_t))dlsym(library, "run");
        run(70000 + i);
        dlclose(library);
    }
    return 0;
}
#endif
