#include "shim/loader/coverage.h"

#include "shim/base/log.h"
#include "shim/loader/next.h"
#include "shim/loader/rebind.h"

#include <string.h>

#define LINKED_IN_ADVICE "link the allocator dynamically, or set HEAP_PROFILE_MMAP=1"

struct imports {
    bool has_malloc, has_madvise, has_sbrk;
};

static void note_import(const struct elf_object *object, const char *name, void **slot,
                        void *context)
{
    struct imports *imports = context;
    (void)object, (void)slot;
    imports->has_malloc |= strcmp(name, "malloc") == 0;
    imports->has_madvise |= strcmp(name, "madvise") == 0;
    imports->has_sbrk |= strcmp(name, "sbrk") == 0;
}

static bool holds_text(const struct elf_object *object, const char *text)
{
    for (const Elf64_Phdr *segment = object->segments;
         segment < object->segments + object->segment_count; segment++)
        if (segment->p_type == PT_LOAD && (segment->p_flags & (PF_R | PF_W)) == PF_R &&
            memmem((const void *)(object->bias + segment->p_vaddr), segment->p_filesz, text,
                   strlen(text)))
            return true;
    return false;
}

/* An allocator with no symbols still has its messages. Searching for them reads the whole program,
 * so only one that imports what an allocator would is searched. */
static const char *find_hidden_allocator(void)
{
    static const char *const SIGNS[][2] = {
        {"jemalloc", "<jemalloc>: "}, {"mimalloc", "mimalloc: "}, {"tcmalloc", "TCMALLOC_"}};
    struct elf_object program;
    struct imports imports = {0};
    elf_object_open_link(&program, elf_object_list());
    elf_object_imports(&program, note_import, &imports);
    if (!imports.has_madvise || (imports.has_malloc && !imports.has_sbrk) ||
        !elf_object_find_segments(&program))
        return NULL;
    for (size_t i = 0; i < sizeof SIGNS / sizeof *SIGNS; i++)
        if (holds_text(&program, SIGNS[i][1]))
            return SIGNS[i][0];
    return NULL;
}

static void warn_of_other_allocator(const char *preemptor, const char *hidden)
{
    if (preemptor)
        log_warning("%s defines malloc ahead of heapsamp, which sees only the calls that it passes "
                    "on; %s",
                    *preemptor ? preemptor : "the program",
                    *preemptor ? "put libheapsamp.so first in LD_PRELOAD" : LINKED_IN_ADVICE);
    if (hidden)
        log_warning("the program has %s linked in statically, so heapsamp cannot see the blocks "
                    "that come from it; " LINKED_IN_ADVICE,
                    hidden);
}

const char *coverage_check(bool records_mappings, bool only_mappings)
{
    const char *preemptor = only_mappings ? NULL : next.preemptor.name,
               *hidden = preemptor || only_mappings ? NULL : find_hidden_allocator();
    if (!records_mappings)
        warn_of_other_allocator(preemptor, hidden);
    if (rebind_failures)
        log_warning("cannot change the program's symbol tables, so calls by an allocator's own "
                    "names are not seen, and blocks that they free will look live");
    return preemptor ? "malloc" : hidden ?: "";
}
