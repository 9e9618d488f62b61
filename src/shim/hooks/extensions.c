#include "shim/hooks/extensions.h"

#include "shim/base/environment.h"
#include "shim/loader/next.h"
#include "shim/loader/rebind.h"

#include <string.h>

/* An allocator's own string functions do not go through malloc. libc's do. */
static void use_string_functions_of_libc(void)
{
    struct rebinding table[] = {{"strdup", NULL}, {"strndup", NULL}, {"realpath", NULL}};
    const size_t count = sizeof table / sizeof *table;
    for (size_t i = 0; i < count; i++)
        table[i].target = elf_object_function(&next.libc, table[i].name);
    if (next.allocator_end && !next.ignore_leak)
        rebind_definitions(&next.allocator, table, count);
}

static const char *getenv_without_prefix(const char *name)
{
    return strcmp(name, "HEAPPROFILE") == 0 ? NULL : environment_get(name);
}

static void ignore_dump(const char *reason)
{
    (void)reason;
}

/* On seeing HEAPPROFILE, tcmalloc's profiler would delete the series and start its own. */
static void quiet_other_profiler(void)
{
    static const struct rebinding TABLE[] = {{"getenv", getenv_without_prefix},
                                             {"HeapProfilerDump", ignore_dump}};
    struct elf_object profiler;
    if (next_find("HeapProfilerStart", &profiler))
        rebind_imports(&profiler, TABLE, sizeof TABLE / sizeof *TABLE);
}

void extensions_connect(void)
{
    use_string_functions_of_libc();
    quiet_other_profiler();
}
