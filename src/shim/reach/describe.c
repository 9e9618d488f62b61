#include "shim/reach/describe.h"

#include "shim/base/environment.h"
#include "shim/base/os.h"
#include "shim/base/thread.h"
#include "shim/heap/blocks.h"
#include "shim/heap/regions.h"
#include "shim/loader/archive.h"
#include "shim/loader/next.h"
#include "shim/python/domains.h"
#include "shim/reach/allocator_memory.h"
#include "shim/reach/call_sites.h"
#include "shim/reach/leads.h"
#include "shim/reach/starts.h"

#include <ucontext.h>

#pragma weak makecontext /* musl lacks it. */

#define SAME_PLACE(ours, member, guides, its)                                                      \
    _Static_assert(sizeof(struct ours) == sizeof(struct guides) &&                                 \
                       offsetof(struct ours, member) == offsetof(struct guides, its),              \
                   "scans read this structure")
SAME_PLACE(sample, weight.excess, guide_sample, excess);
SAME_PLACE(sample, next, guide_sample, next);
SAME_PLACE(range, tag, guide_range, tag);
_Static_assert((int)BLOCKS_WATCH == GUIDE_WATCH, "scans read this kind");

static struct guide_pool describe_pool(const struct pool *pool)
{
    return (struct guide_pool){(uintptr_t)pool->chunks, (uintptr_t)pool->count, pool->item_size,
                               pool->chunk_shift};
}

static struct span from_descriptor(const void *start, size_t size)
{
    const uintptr_t distance = (uintptr_t)start - (uintptr_t)pthread_self();
    return (struct span){distance, distance + size};
}

static int describe_object(struct dl_phdr_info *object, size_t size, void *is_first)
{
    (void)size;
    for (int i = 0; i < object->dlpi_phnum && object->dlpi_tls_data; i++) {
        if (object->dlpi_phdr[i].p_type != PT_TLS)
            continue;
        const struct span variables =
            from_descriptor(object->dlpi_tls_data, object->dlpi_phdr[i].p_memsz);
        if (*(bool *)is_first)
            guide.threads.programs = variables;
        else if (object->dlpi_name == next.allocator.name && allocator_memory_is_known())
            guide.threads.no_roots[1] = variables;
    }
    *(bool *)is_first = false;
    return 0;
}

static uintptr_t find_context_return(void)
{
    uintptr_t stack[32] = {0};
    ucontext_t context = {.uc_stack = {.ss_sp = stack, .ss_size = sizeof stack}};
    makecontext(&context, describe_process, 0);
#ifdef __x86_64__
    return *(const uintptr_t *)context.uc_mcontext.gregs[REG_RSP];
#else
    return context.uc_mcontext.regs[30];
#endif
}

/* On x86-64 the variables lie below the thread pointer and libc's descriptor above it. On AArch64
 * it is the other way round. */
static void describe_threads(void)
{
    struct thread_layout *layout = &guide.threads;
    const char *pointer = os_thread_pointer();
#ifdef __x86_64__
    const uint32_t *known = elf_object_function(&next.libc, "_thread_db_sizeof_pthread");
    const size_t descriptor = known ? *known : NEXT_USUAL_DESCRIPTOR_SIZE;
    layout->variables =
        from_descriptor(pointer + descriptor - next.static_tls_size, next.static_tls_size);
    layout->vector = sizeof(void *);
#else
    layout->vector = from_descriptor(pointer, 0).start;
    layout->variables = (struct span){0, layout->vector + next.static_tls_size};
#endif
    layout->programs = from_descriptor(pointer, 0);
    layout->no_roots[0] = from_descriptor(&thread_self, sizeof thread_self);
    dl_iterate_phdr(describe_object, &(bool){true});
    layout->first_stack = elf_object_first_stack();
    layout->context_return = makecontext ? find_context_return() : 0;
}

void describe_samples(void)
{
    struct elf_object shim;
    elf_object_open_link(&shim, elf_object_own_link());
    if (archive_is_used())
        guide.shim = (struct span){(uintptr_t)archive_data_start, (uintptr_t)archive_data_end};
    else if (elf_object_find_segments(&shim))
        elf_object_span(&shim, 0, &guide.shim.start, &guide.shim.end);
    /* It lies in the shim's memory, but stands in for the array on the first stack. */
    const struct environment_array moved = environment_moved_array();
    guide.environment =
        (struct span){(uintptr_t)moved.entries, (uintptr_t)(moved.entries + moved.count)};
    os_locate_own_mappings(&guide.own_mappings, &guide.own_count);
    guide.samples = describe_pool(blocks_pool());
    guide.regions = describe_pool(regions_pool());
}

void describe_process(void)
{
    describe_samples();
    guide.owners = describe_pool(allocator_memory_pool());
    guide.call_sites = describe_pool(call_sites_pool());
    guide.stamps = describe_pool(leads_stamps());
    guide.frees = describe_pool(leads_frees());
    describe_threads();
    __atomic_store_n(&guide.block_table, (uintptr_t)starts_table, __ATOMIC_RELEASE);
}

/* Finalization drops the roots of objects that it does not free, so afterwards they prove nothing.
 */
void describe_python(void)
{
    enum { OLD_POOL = 4 << 10, POOL = 16 << 10, FIRST_WITH_POOL = 10 };
    struct python_layout python = {0};
    if (interpreter_is_loaded()) {
        python = (struct python_layout){interpreter.integer_type, 0, interpreter.layout->minor,
                                        interpreter.layout->is_free_threaded};
        if (domains_are_wrapped() && interpreter.main_state() && !python.is_free_threaded)
            python.pool_size = python.minor < FIRST_WITH_POOL ? OLD_POOL : POOL;
    }
    guide.python = python;
}
