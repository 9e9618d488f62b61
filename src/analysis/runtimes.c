#include "analysis/runtimes.h"

#include "util/text.h"

#define MIB 1048576.0

#define UNBUNDLE "Build it to use malloc, and preload the allocator with --allocator"

static const struct runtime runtimes[] = {
    {"V8's JavaScript heap",
     "Run node with --heap-prof, and give its .heapprofile to heapsamp top",
     {"libnode.so*", "node", "nodejs", "libv8*"},
     .garbage_bytes = 64 * MIB},
    {"the JVM's heap",
     "Run jcmd PID GC.class_histogram, or java with -XX:NativeMemoryTracking=summary",
     {"libjvm.so"},
     .garbage_bytes = 64 * MIB},
    {"Ruby's object heap",
     "List its objects with ObjectSpace.dump_all",
     {"libruby*", "ruby"},
     .garbage_bytes = 16 * MIB},
    {"PHP's heap", "Run with USE_ZEND_ALLOC=0", .modules = {"php", "php-*", "php*.*", "libphp*"}},
    {"Python's object heap", "Run with PYTHONMALLOC=malloc",
     .modules = {"python", "python3*", "libpython*"}},
    {"Arrow's memory pool", "Run with ARROW_DEFAULT_MEMORY_POOL=system",
     .modules = {"libarrow.so*"}},
    {"Go's heap", "Write a profile with runtime/pprof, and give it to heapsamp top",
     .functions = {"x_cgo_mmap"}},
    {".NET's heap", "Use dotnet-gcdump", .modules = {"libcoreclr.so"}},
    {"Erlang's heap", "Run erl with +Mea min", .modules = {"beam.smp"}},
    {"LuaJIT's heap", "Build LuaJIT with -DLUAJIT_USE_SYSMALLOC",
     .modules = {"luajit*", "libluajit*"}},
    {"the Boehm collector's heap", "Run with GC_PRINT_STATS=1", .modules = {"libgc.so*"}},
    {"a private copy of the jemalloc allocator", UNBUNDLE,
     .functions = {"*je_pages_*", "os_pages_map", "os_pages_commit"}},
    {"a private copy of the mimalloc allocator", UNBUNDLE,
     .functions = {"_mi_*", "mi_*mmap*", "unix_mmap*"}},
    {"a private copy of the tcmalloc allocator", UNBUNDLE,
     .functions = {"*SysAllocator::Alloc", "tcmalloc::*"}},
};

static bool is_listed(const char *const *patterns, const char *text)
{
    for (size_t i = 0; i < RUNTIME_MOST_PATTERNS && patterns[i]; i++)
        if (text_matches(patterns[i], text))
            return true;
    return false;
}

const struct runtime *runtime_of_frame(const struct frame *frame)
{
    for (size_t i = 0; i < COUNT_OF(runtimes); i++)
        if (is_listed(runtimes[i].modules, text_basename(frame->module ?: "")) ||
            is_listed(runtimes[i].functions, frame->function))
            return &runtimes[i];
    return NULL;
}

bool runtime_frame_imports(const struct frame *frame)
{
    return frame->language == LANGUAGE_PYTHON && strcmp(frame->function, "_find_and_load") == 0 &&
           frame->file && strstr(frame->file, "importlib");
}
