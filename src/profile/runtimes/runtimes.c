#include "profile/runtimes/runtimes.h"

#include "profile/runtimes/cpython.h"
#include "util/text.h"
#include "util/text_list.h"

#define MIB 1048576.0

#define UNBUNDLE "Build it to use malloc, and preload the allocator with --allocator"

static const struct runtime beside_python_objects = {
    .heap = "Python's stacks of frames or its mmap objects",
    .advice = "Look for greenlets or threads that never end, and for mmap objects that stay open"};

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
     .modules = {"python", "python3*", "libpython*"}, .scripts = &cpython_scripts,
     .beside_objects = &beside_python_objects},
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

const struct runtime *runtime_of_frame(const struct frame *frame)
{
    for (size_t i = 0; i < COUNT_OF(runtimes); i++)
        if (TEXT_LIST_MATCHES(runtimes[i].modules, text_basename(frame->module ?: "")) ||
            TEXT_LIST_MATCHES(runtimes[i].functions, frame->function))
            return &runtimes[i];
    return NULL;
}

const struct script_rules *runtime_scripts(enum language language)
{
    for (size_t i = 0; language != LANGUAGE_NATIVE && i < COUNT_OF(runtimes); i++)
        if (runtimes[i].scripts && runtimes[i].scripts->language == language)
            return runtimes[i].scripts;
    return NULL;
}

static const struct script_rules *scripts_after(const struct script_rules *rules)
{
    return runtime_scripts((rules ? rules->language : LANGUAGE_NATIVE) + 1);
}

enum language runtime_language_of_file(const char *path)
{
    for (const struct script_rules *rules = NULL; (rules = scripts_after(rules));)
        if (path && rules->is_source_file(path))
            return rules->language;
    return LANGUAGE_NATIVE;
}

bool runtime_is_interpreter(const char *path)
{
    for (const struct script_rules *rules = NULL; (rules = scripts_after(rules));)
        if (path && rules->is_interpreter(path))
            return true;
    return false;
}

bool runtime_is_standard_module(const char *path)
{
    for (const struct script_rules *rules = NULL; (rules = scripts_after(rules));)
        if (path && rules->is_standard_module(path))
            return true;
    return false;
}

bool runtime_is_api(const char *function)
{
    for (const struct script_rules *rules = NULL; (rules = scripts_after(rules));)
        if (rules->is_api(function))
            return true;
    return false;
}

enum runtime_role runtime_role_of(const struct frame *frame)
{
    const char *place = frame->language == LANGUAGE_NATIVE ? frame->module : frame->file;
    for (const struct script_rules *rules = NULL; (rules = scripts_after(rules));)
        for (const struct role_pattern *row = rules->roles; place && row->role; row++)
            if (text_matches(row->function, frame->function) && text_matches(row->place, place))
                return row->role;
    return ROLE_NONE;
}
