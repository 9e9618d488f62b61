#include "analysis/runtimes.h"

#include "util/cursor.h"
#include "util/intern.h"
#include "util/text.h"

#define MIB 1048576.0

static const struct runtime runtimes[] = {
    {"libnode.so* node nodejs libv8*", "V8's JavaScript heap",
     "Run node with --heap-prof, and give its .heapprofile to heapsamp top", 64 * MIB},
    {"libjvm.so", "the JVM's heap",
     "Run jcmd PID GC.class_histogram, or java with -XX:NativeMemoryTracking=summary", 64 * MIB},
    {"libruby* ruby", "Ruby's object heap", "List its objects with ObjectSpace.dump_all", 16 * MIB},
    {"php php-* php7* php8* libphp*", "PHP's heap", "Run with USE_ZEND_ALLOC=0", 0},
    {"python python2* python3* libpython*", "Python's object heap", "Run with PYTHONMALLOC=malloc",
     0},
    {"libarrow.so*", "Arrow's memory pool", "Run with ARROW_DEFAULT_MEMORY_POOL=system", 0},
    {"x_cgo_mmap", "Go's heap", "Write a profile with runtime/pprof, and give it to heapsamp top",
     0},
    {"libcoreclr.so", ".NET's heap", "Use dotnet-gcdump", 0},
    {"beam.smp", "Erlang's heap", "Run erl with +Mea min", 0},
    {"luajit* libluajit*", "LuaJIT's heap", "Build LuaJIT with -DLUAJIT_USE_SYSMALLOC", 0},
    {"libgc.so*", "the Boehm collector's heap", "Run with GC_PRINT_STATS=1", 0},
};

const struct runtime *runtime_of_frame(const struct frame *frame)
{
    const char *module = text_basename(frame->module ?: "");
    for (size_t i = 0; i < COUNT_OF(runtimes); i++) {
        struct cursor names = cursor_of(runtimes[i].names);
        for (struct cursor word; !cursor_done(word = cursor_word(&names));) {
            const char *name = intern_bytes(word.at, cursor_size(word));
            if (text_matches(name, module) || (strchr(name, '_') && name == frame->function))
                return &runtimes[i];
        }
    }
    return NULL;
}

bool runtime_frame_imports(const struct frame *frame)
{
    return frame->language == LANGUAGE_PYTHON && strcmp(frame->function, "_find_and_load") == 0 &&
           frame->file && strstr(frame->file, "importlib");
}
