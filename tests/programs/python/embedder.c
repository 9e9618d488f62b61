/* Opens the libpython that it is given, privately and late, and runs a script in it twice. Built
 * with -DLINKED it is linked with the library instead, and has its own copy of one of its
 * variables. */
#include <dlfcn.h>
#include <stdlib.h>

#ifdef LINKED
extern char PyCode_Type[], PyUnicode_Type[];
#endif

int main(int argc, char **argv)
{
#ifdef LINKED
    if (!*(volatile char *)PyCode_Type && !*(volatile char *)PyUnicode_Type)
        return 1;
#endif
    void *library = argc == 3 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
    if (!library)
        return 1;
    for (int round = 0; round < 2; round++) {
        ((void (*)(void))dlsym(library, "Py_Initialize"))();
        if (((int (*)(const char *))dlsym(library, "PyRun_SimpleString"))(argv[2]) != 0)
            return 1;
        ((void (*)(void))dlsym(library, "Py_Finalize"))();
    }
    dlclose(library);
    for (int i = 0; i < 100; i++) {
        void *volatile block = malloc(1 << 20);
        free(block);
    }
    return 0;
}
