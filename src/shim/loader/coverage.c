#include "shim/loader/coverage.h"

#include "shim/base/log.h"
#include "shim/loader/next.h"
#include "shim/loader/rebind.h"

#include <string.h>

static const char *unhooked;
static char complaint[512];
static bool is_preemptor_seen, has_warned, is_quiet;

struct imports {
    size_t initial_tls; /* the bytes of its thread-local variables that do not start as zero */
    bool has_madvise, has_thread_key;
    unsigned families; /* of which one typical function is imported */
};

static void note_import(const struct elf_object *object, const char *name, void **slot,
                        void *context)
{
    /* Many programs import the last two. But each of jemalloc's threads starts with a filled-in
     * cache of addresses, and each of mimalloc's with a pointer to an empty heap. */
    static const struct {
        const char *name;
        unsigned families, least_initial_tls;
    } TYPICAL[] = {{"sbrk", 1U << PLAN_JEMALLOC | 1U << PLAN_TCMALLOC, 0},
                   {"__sbrk", 1U << PLAN_TCMALLOC, 0},
                   {"sched_getcpu", 1U << PLAN_JEMALLOC, 256},
                   {"getrusage", 1U << PLAN_MIMALLOC, sizeof(void *)}};
    struct imports *imports = context;
    (void)object, (void)slot;
    if (name[0] == '_' && name[1] == 'Z')
        return;
    imports->has_madvise |= strcmp(name, "madvise") == 0;
    imports->has_thread_key |= strcmp(name, "pthread_key_create") == 0;
    for (size_t i = 0; i < sizeof TYPICAL / sizeof *TYPICAL; i++)
        if (imports->initial_tls >= TYPICAL[i].least_initial_tls &&
            strcmp(name, TYPICAL[i].name) == 0)
            imports->families |= TYPICAL[i].families;
}

/* A large C++ library binds tens of thousands of its own symbols by name. Those that it lacks are
 * few, and come before the hashed ones. A program may have them among those. */
static void find_imports(const struct elf_object *object, struct imports *imports)
{
    const uint32_t first_hashed = *object->name && object->gnu_hash ? object->gnu_hash[1] : 0;
    for (uint32_t i = 1; i < first_hashed; i++)
        note_import(object, object->strings + object->symbols[i].st_name, NULL, imports);
    if (first_hashed <= 1)
        elf_object_imports(object, note_import, imports);
}

/* Where code and constants share a segment, linkers put .fini between the two. */
static struct span constants_in(const struct elf_object *object, const Elf64_Phdr *segment)
{
    uintptr_t start = segment->p_vaddr, end = start + segment->p_filesz;
    for (const Elf64_Dyn *entry = object->dynamic; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_FINI && entry->d_un.d_ptr > start && entry->d_un.d_ptr < end)
            start = entry->d_un.d_ptr;
    return (struct span){object->bias + start, object->bias + end};
}

static const Elf64_Phdr *find_segment(const struct elf_object *object, uint32_t type,
                                      uint32_t flags)
{
    for (unsigned i = 0; i < object->segment_count; i++)
        if (object->segments[i].p_type == type && (!flags || object->segments[i].p_flags == flags))
            return &object->segments[i];
    return NULL;
}

/* An allocator with no symbols still has its messages. Searching for them reads all constants, so
 * only an object that has what these allocators need is searched. */
unsigned coverage_find_signs(struct elf_object *object)
{
    static const char *const SIGNS[PLAN_FAMILIES] = {[PLAN_JEMALLOC] = "<jemalloc>: ",
                                                     [PLAN_TCMALLOC] = "TCMALLOC_",
                                                     [PLAN_MIMALLOC] = "mimalloc: "};
    struct imports imports = {0};
    const Elf64_Phdr *tls =
        elf_object_find_segments(object) ? find_segment(object, PT_TLS, 0) : NULL;
    imports.initial_tls = tls ? tls->p_filesz : 0;
    if (tls)
        find_imports(object, &imports);
    if (!imports.has_madvise || !imports.has_thread_key)
        return 0;
    const uint32_t constants = find_segment(object, PT_LOAD, PF_R) ? PF_R : PF_R | PF_X;
    unsigned families = 0;
    for (const Elf64_Phdr *segment = object->segments;
         segment < object->segments + object->segment_count; segment++) {
        if (segment->p_type != PT_LOAD || segment->p_flags != constants)
            continue;
        const struct span span = constants_in(object, segment);
        for (unsigned i = 0; i < PLAN_FAMILIES; i++)
            if ((imports.families & ~families) >> i & 1 &&
                memmem((const void *)span.start, span.end - span.start, SIGNS[i], strlen(SIGNS[i])))
                families |= 1U << i;
    }
    return families;
}

void coverage_note_unhooked(const struct elf_object *object, unsigned family, const char *why)
{
    unhooked = plan_family_name(family);
    is_preemptor_seen |= object->dynamic == next.preemptor.dynamic; /* This says more. */
    emit_string(complaint, sizeof complaint,
                "%.*s has %s linked in statically, but %s, so heapsamp cannot see its blocks; "
                "heapsamp inspect can count them",
                200, *object->name ? object->name : "the program", unhooked, why);
}

void coverage_note_preemptor_seen(void)
{
    is_preemptor_seen = true;
}

const char *coverage_unhooked(void)
{
    return unhooked ?: next.preemptor.name && !is_preemptor_seen ? "malloc" : "";
}

void coverage_keep_quiet(void)
{
    is_quiet = true;
}

static void warn(bool records_mappings)
{
    if (*complaint && !records_mappings)
        log_warning("%s", complaint);
    *complaint = '\0';
    if (has_warned)
        return;
    has_warned = true;
    const char *preemptor = next.preemptor.name;
    if (preemptor && !is_preemptor_seen && !records_mappings)
        log_warning("%s defines malloc ahead of heapsamp, which sees only the calls that it passes "
                    "on; %s",
                    *preemptor ? preemptor : "the program",
                    *preemptor ? "put libheapsamp.so first in LD_PRELOAD"
                               : "link the allocator dynamically, or set HEAP_PROFILE_MMAP=1");
    if (rebind_failures)
        log_warning("cannot change the program's symbol tables, so calls by an allocator's own "
                    "names are not seen, and blocks that they free will look live");
}

const char *coverage_check(bool records_mappings, bool only_mappings)
{
    if (!is_quiet)
        warn(records_mappings || only_mappings);
    return only_mappings ? "" : coverage_unhooked();
}
