/* Threads that wait for each other in ways that injected work could deadlock with or disturb. The
 * first argument names the way, and the second is a library to load. Each checks its own results
 * until SIGTERM comes, and the program then prints "right". */
#define GC_THREADS
#define GC_NO_THREAD_REDIRECTS
#include <gc.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <link.h>
#include <malloc.h>
#include <new>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0 : (puts("wrong: " #condition), fflush(stdout), _exit(1)))

namespace
{

std::atomic<bool> must_stop;
const char *library;

void allocate()
{
    void *volatile block = malloc(50000);
    free(block);
}

void switch_user()
{
    CHECK(seteuid(geteuid()) == 0);
    allocate();
}

/* The collector suspends the other threads by signal, wherever they are. */
void collect()
{
    struct node {
        node *next;
        long number;
    } *list = nullptr;
    for (long i = 0; i < 2000; i++) {
        list = new (GC_MALLOC(sizeof(node))) node{list, i};
        allocate();
    }
    GC_gcollect();
    for (long i = 2000; i--; list = list->next)
        CHECK(list->number == i);
}

void use_library()
{
    void *handle = dlopen(library, RTLD_NOW);
    CHECK(handle);
    free(reinterpret_cast<void *(*)(size_t)>(dlsym(handle, "plugin_allocate"))(100));
    CHECK(dlclose(handle) == 0);
}

/* The child needs the loader, so none of its locks may have been held at the fork. */
void run_child()
{
    pid_t child = fork();
    if (child == 0) {
        use_library();
        _exit(7);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 7);
}

struct guard {
    std::atomic<int> *count;
    ~guard()
    {
        ++*count;
    }
};

void *wait_for_ever(void *count)
{
    [[maybe_unused]] guard mine{static_cast<std::atomic<int> *>(count)};
    for (;; usleep(100000))
        allocate();
}

void cancel()
{
    std::atomic<int> destroyed{0};
    pthread_t thread;
    void *result;
    CHECK(pthread_create(&thread, nullptr, wait_for_ever, &destroyed) == 0);
    usleep(2000);
    CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
    CHECK(result == PTHREAD_CANCELED && destroyed == 1);
}

/* The exception passes through the hook where the allocator has an operator new of its own. */
void fail_to_allocate()
{
    static volatile size_t huge = SIZE_MAX / 4;
    try {
        operator delete(operator new(huge));
        CHECK(false);
    } catch (const std::bad_alloc &) {
    }
}

/* The lock of dl_iterate_phdr is held nearly all the time, by a thread that sleeps. */
void iterate()
{
    dl_iterate_phdr([](dl_phdr_info *, size_t, void *) { return usleep(20000) + 1; }, nullptr);
}

void (*step)();

void *work(void *)
{
    for (; !must_stop; usleep(200))
        step();
    return nullptr;
}

} // namespace

int main(int count, char **words)
{
    const struct {
        const char *name;
        void (*step)();
    } ways[] = {{"user", switch_user},   {"collector", collect}, {"fork", run_child},
                {"dlopen", use_library}, {"cancel", cancel},     {"throw", fail_to_allocate},
                {"iterate", iterate}};
    for (const auto &way : ways)
        if (strcmp(words[1], way.name) == 0)
            step = way.step;
    CHECK(count == 3 && step);
    library = words[2];
    mallopt(M_ARENA_MAX, 1);
    signal(SIGTERM, [](int) { must_stop = true; });
    const bool collects = step == collect;
    if (collects)
        GC_INIT();
    pthread_t threads[2];
    for (pthread_t &thread : threads)
        CHECK((collects ? GC_pthread_create : pthread_create)(&thread, nullptr, work, nullptr) ==
              0);
    puts("ready");
    fflush(stdout);
    for (pthread_t thread : threads)
        CHECK((collects ? GC_pthread_join : pthread_join)(thread, nullptr) == 0);
    puts("right");
}
