#include "shim/hooks/attach/unwinders.h"

#include "shim/loader/next.h"
#include "shim/loader/substitute.h"

/* The shim's code and unwind table, and not its data, which a garbage collector would search. */
static Elf64_Phdr segments[4];
static struct dl_phdr_info own = {.dlpi_phdr = segments};
static struct elf_found_object own_range;

static int on_find_object(void *address, struct elf_found_object *found)
{
    if ((uintptr_t)address - own_range.start >= own_range.end - own_range.start)
        return ((__typeof__(on_find_object) *)next.find_object)(address, found);
    *found = own_range;
    return 0;
}

struct iteration {
    int (*visit)(struct dl_phdr_info *, size_t, void *);
    void *context;
    struct dl_phdr_info last;
    int result;
};

static int pass_on(struct dl_phdr_info *info, size_t size, void *context)
{
    struct iteration *iteration = context;
    /* Callers keep caches for as long as these two stay the same. */
    iteration->last.dlpi_adds = info->dlpi_adds;
    iteration->last.dlpi_subs = info->dlpi_subs;
    return iteration->visit(info, size, iteration->context);
}

static int visit_own(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)info, (void)size;
    struct iteration *iteration = context;
    iteration->result = iteration->visit(&iteration->last, sizeof own, iteration->context);
    return true;
}

static int on_iterate(int (*visit)(struct dl_phdr_info *, size_t, void *), void *context)
{
    struct iteration iteration = {visit, context, own, 0};
    const int result = dl_iterate_phdr(pass_on, &iteration);
    /* Callers count on running under the lock of dl_iterate_phdr. */
    if (!result)
        dl_iterate_phdr(visit_own, &iteration);
    return result ?: iteration.result;
}

static void describe_shim(void)
{
    struct elf_object shim;
    elf_object_open_link(&shim, elf_object_own_link());
    elf_object_find_segments(&shim);
    own.dlpi_addr = shim.bias;
    own.dlpi_name = shim.name;
    own_range.link = shim.link;
    elf_object_span(&shim, 0, &own_range.start, &own_range.end);
    for (const Elf64_Phdr *segment = shim.segments; segment < shim.segments + shim.segment_count;
         segment++) {
        if (segment->p_type == PT_GNU_EH_FRAME)
            own_range.eh_frame_hdr = (const void *)(shim.bias + segment->p_vaddr);
        if ((segment->p_type == PT_GNU_EH_FRAME ||
             (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W))) &&
            own.dlpi_phnum < sizeof segments / sizeof *segments)
            segments[own.dlpi_phnum++] = *segment;
    }
}

bool attach_unwinders_connect(void)
{
    uintptr_t start, end;
    struct elf_object libc = next.libc;
    elf_object_find_segments(&libc);
    elf_object_span(&libc, PF_X, &start, &end);
    const void *iterate = elf_object_function(&libc, "dl_iterate_phdr");
    if ((uintptr_t)iterate - start >= end - start)
        return false;
    describe_shim();
    substitute_add(iterate, on_iterate);
    substitute_add(next.find_object, on_find_object);
    substitute_for_good();
    return true;
}
