/* Loses blocks of malloc's, and loads the libraries that it is given and calls their `work`. */
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#ifdef INLINED
/* What is left of jemalloc's malloc where the compiler has inlined it. */
void *je_malloc_default(size_t);
#define malloc je_malloc_default
#endif

static void *volatile kept[100], *volatile last;
static volatile sig_atomic_t has_heard_of_child;

static void note_child(int number)
{
    has_heard_of_child = number;
}

__attribute__((noinline)) static void lose(void)
{
    last = malloc(4096);
    last = NULL;
}

__attribute__((noinline)) static void lose_copy(void)
{
    static char text[1024];
    memset(text, 'x', sizeof text - 1);
    last = strdup(text);
    last = NULL;
}

int main(int count, char **words)
{
    signal(SIGCHLD, note_child);
    for (int i = 0; i < 100; i++) {
        kept[i] = realloc(calloc(10, 10), 2048);
        last = malloc(8192);
        free(last);
        lose();
        lose_copy();
    }
    for (int i = 1; i < count; i++) {
        void *library = dlopen(words[i], RTLD_NOW);
        ((void (*)(void))dlsym(library, "work"))();
        if (getenv("UNLOAD"))
            dlclose(library);
    }
    return has_heard_of_child || waitpid(-1, NULL, WNOHANG | __WALL) != -1 || errno != ECHILD;
}
