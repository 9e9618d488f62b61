/* Obeys one command a line, and answers each with "done". */
#include "../hazards/hazard.h"

#include <csignal>
#include <dlfcn.h>
#include <string>
#include <sys/mman.h>

enum { BLOCK = 1000, COUNT = 100, CACHE_SLOTS = 40000, STEPS = 100, EACH_STEP = 100 };

/* A library's way to let its user choose the allocator. */
static void *(*volatile saved_malloc)(size_t);
static void (*volatile saved_free)(void *);
static void *(*volatile own_hook)(size_t) = malloc;
static int own_hook_calls;

/* A container's way to let its user choose a destructor. */
struct list {
    void (*volatile release)(void *);
};
static list *in_heap, *on_stack;

static void *count_call(size_t size)
{
    own_hook_calls++;
    return keep(malloc(size)); /* hook */
}

static void *cache[CACHE_SLOTS];
static size_t cache_turn;
alignas(4096) static char guarded[4096];

static void *filled(void *block)
{
    return keep(memset(block, 1, BLOCK));
}

NOINLINE static void leak_by_every_route(void *(*plugin)(size_t))
{
    char text[BLOCK] = "";
    memset(text, 'x', BLOCK - 1);
    for (int i = 0; i < COUNT; i++) {
        keep(malloc(BLOCK));                            /* malloc */
        keep(calloc(BLOCK, 1));                         /* calloc */
        keep(realloc(keep(malloc(10)), BLOCK));         /* realloc */
        keep(reallocarray(keep(malloc(10)), BLOCK, 1)); /* reallocarray */
        keep(new char[BLOCK]);                          /* new */
        keep(strdup(text));                             /* strdup */
        keep(saved_malloc(BLOCK));                      /* saved */
        keep(plugin(BLOCK));
        keep(own_hook(BLOCK));
        saved_free(keep(malloc(BLOCK)));
        in_heap->release(keep(malloc(BLOCK)));
        on_stack->release(keep(malloc(BLOCK)));
        delete[] static_cast<char *>(keep(new char[BLOCK]));
    }
    CHECK(in_heap->release == free && on_stack->release == free);
    CHECK(saved_free == free && own_hook == count_call && own_hook_calls % COUNT == 0);
}

NOINLINE static void replace_in_cache(int count)
{
    for (int i = 0; i < count; i++, cache_turn++) {
        free(cache[cache_turn % CACHE_SLOTS]);
        cache[cache_turn % CACHE_SLOTS] = filled(malloc(BLOCK)); /* cache */
    }
}

NOINLINE static void leak(int count)
{
    for (int i = 0; i < count; i++)
        filled(malloc(BLOCK)); /* leak */
}

static void pace(void (*step)(int))
{
    for (int i = 0; i < STEPS; i++, usleep(10000))
        step(EACH_STEP);
}

static bool is_in_shim(void *function)
{
    Dl_info place;
    return !dladdr(function, &place); /* The loader does not know an attached shim. */
}

static void obey(const std::string &command, const char *plugin_path)
{
    int status = 0;
    if (command == "routes") {
        void *plugin = dlopen(plugin_path, RTLD_NOW);
        CHECK(plugin);
        leak_by_every_route(reinterpret_cast<void *(*)(size_t)>(dlsym(plugin, "plugin_allocate")));
    } else if (command == "fill") {
        replace_in_cache(CACHE_SLOTS);
    } else if (command == "turn") {
        pace(replace_in_cache);
    } else if (command == "leak") {
        pace(leak);
    } else if (command == "map") {
        keep(mmap(nullptr, 1 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)); /* mmap */
    } else if (command == "fork") {
        CHECK(is_in_shim(reinterpret_cast<void *>(saved_free)));
        if (fork() == 0)
            exit(is_in_shim(reinterpret_cast<void *>(saved_free)) || in_heap->release != free ||
                 on_stack->release != free);
        CHECK(wait(&status) > 0 && status == 0);
    } else if (command == "exec") {
        execl("/bin/cat", "cat", nullptr);
    } else if (command == "kill") {
        raise(SIGKILL);
    }
}

int main(int, char **words)
{
    saved_malloc = malloc;
    saved_free = free;
    list local = {free};
    on_stack = &local;
    in_heap = new list{free};
    own_hook = count_call;
    CHECK(mprotect(guarded, sizeof guarded, PROT_NONE) == 0);
    setvbuf(stdout, nullptr, _IOLBF, 0);
    puts("ready");
    for (char command[16]; scanf("%15s", command) == 1; puts("done"))
        obey(command, words[1]);
    on_stack = nullptr;
    return 0;
}
