#include "shim/hooks/linked/patching.h"

#include "shim/base/os.h"
#include "shim/heap/sampler.h"
#include "shim/hooks/linked/patched_calls.h"
#include "shim/hooks/linked/planner.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#define JUMP_REACH ((1UL << 31) - PLAN_CODE_SIZE)

/* Below the object, since the break grows from above the program. */
static uint8_t *map_near(uintptr_t start, uintptr_t end)
{
    for (uintptr_t gap = 1UL << 16; gap < start && gap < JUMP_REACH; gap += gap / 2) {
        const long address = OS_CALL(SYS_mmap, start - gap, PLAN_CODE_SIZE, PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_ANONYMOUS, -1);
        if (address < 0)
            break;
        if ((uintptr_t)address + JUMP_REACH > end && (uintptr_t)address < start + JUMP_REACH)
            return (uint8_t *)address;
        OS_CALL(SYS_munmap, address, PLAN_CODE_SIZE);
    }
    return NULL;
}

static bool has_shadow_stack(void)
{
    uintptr_t pointer = 0;
#ifdef __x86_64__
    __asm__ volatile(".byte 0xf3, 0x48, 0x0f, 0x1e, 0xc8" : "+a"(pointer)); /* rdssp, or a nop */
#endif
    return pointer;
}

static void describe(struct plan_request *request, const struct elf_object *object)
{
    request->version = PLAN_VERSION;
    request->bias = object->bias;
    request->filter = tracking_is_on ? 0 : (uintptr_t)blocks_filter;
    request->countdown =
        (int32_t)((char *)&thread_self.bytes_until_slow_path - os_thread_pointer());
    request->has_shadow_stack = has_shadow_stack();
    patched_calls_offer(request->hooks);
    /* With no AT_BASE the loader was run as a command, and /proc/self/exe is the loader. */
    if (*object->name || !getauxval(AT_BASE) ||
        OS_CALL(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", request->path, PATH_MAX - 1) <= 0)
        emit_string(request->path, PATH_MAX, "%s",
                    *object->name ? object->name : (const char *)getauxval(AT_EXECFN));
}

static const Elf64_Phdr *segment_with(const struct elf_object *object, uintptr_t address)
{
    for (unsigned i = 0; i < object->segment_count; i++) {
        const Elf64_Phdr *segment = &object->segments[i];
        if (segment->p_type == PT_LOAD && segment->p_flags == (PF_R | PF_X) &&
            address - (object->bias + segment->p_vaddr) < segment->p_memsz)
            return segment;
    }
    return NULL;
}

/* The file may have been replaced, or a debugger may have set a breakpoint. */
static bool fits(const struct plan *plan, const struct elf_object *object)
{
    for (const struct patch *patch = plan->patches; patch < plan->patches + plan->patch_count;
         patch++)
        if (!segment_with(object, patch->address) ||
            !segment_with(object, patch->address + patch->length - 1) ||
            memcmp((const void *)patch->address, patch->before, patch->length) != 0)
            return false;
    return true;
}

/* Whole segments, so that each stays one mapping. They stay executable: this thread may be on its
 * way out of them. */
static bool protect_code(const struct elf_object *object, int extra)
{
    bool is_done = true;
    for (unsigned i = 0; i < object->segment_count; i++) {
        const Elf64_Phdr *segment = &object->segments[i];
        const uintptr_t start = object->bias + segment->p_vaddr, page = start & -os_page_size();
        if (segment == segment_with(object, start))
            is_done &= OS_CALL(SYS_mprotect, page, start + segment->p_memsz - page,
                               PROT_READ | PROT_EXEC | extra) == 0;
    }
    return is_done;
}

static const char *write_patches(struct patching *patching, const struct elf_object *object,
                                 struct sizer *sizers)
{
    struct plan *plan = patching->plan;
    if (!fits(plan, object))
        return "its code in memory differs from its file";
    const uint64_t mask = os_block_signals(OS_DEFERRABLE_SIGNALS);
    const bool may_write =
        OS_CALL(SYS_mprotect, patching->code, PLAN_CODE_SIZE, PROT_READ | PROT_EXEC) == 0 &&
        protect_code(object, PROT_WRITE);
    for (struct patch *patch = plan->patches;
         may_write && patch < plan->patches + plan->patch_count; patch++) {
        patched_calls_connect(patch, &plan->allocators[patch->allocator],
                              &sizers[patch->allocator]);
        memcpy((void *)patch->address, patch->after, sizeof patch->after);
    }
    protect_code(object, 0);
    os_restore_signals(mask);
    return may_write ? NULL : "the system forbids changing its code";
}

struct exchange {
    struct plan_request request;
    struct plan_reply reply;
};

static void adopt(struct patching *patching, const struct plan_reply *reply, struct sizer *sizers)
{
    const struct plan *from = &reply->plan;
    struct plan *plan = patching->plan;
    memcpy(plan, from, offsetof(struct plan, patches) + from->patch_count * sizeof *from->patches);
    memcpy(plan->spans, from->spans, from->span_count * sizeof *from->spans);
    memcpy(patching->code, reply->code, from->code_size);
    for (uint32_t i = 0; i < plan->allocator_count; i++)
        sizers[i] = (struct sizer){.found = (size_t(*)(void *))plan->allocators[i].usable_size};
}

const char *patching_apply(struct patching *patching, struct elf_object *object, unsigned families,
                           struct sizer *sizers)
{
#ifndef __x86_64__
    return "patching is only for x86-64";
#endif
    uintptr_t start, end;
    elf_object_span(object, 0, &start, &end);
    patching->plan = patching->plan ?: os_map(sizeof *patching->plan);
    patching->code = map_near(start, end);
    struct exchange *exchange = os_map_shared(sizeof *exchange);
    const char *failure = "there is no room for patches";
    if (patching->plan && patching->code && exchange) {
        exchange->request.families = families;
        exchange->request.code = (uintptr_t)patching->code;
        exchange->request.plan = (uintptr_t)patching->plan;
        describe(&exchange->request, object);
        failure = planner_ask(&exchange->request, &exchange->reply);
        if (!failure)
            adopt(patching, &exchange->reply, sizers);
        if (!failure && patching->plan->patch_count)
            failure = write_patches(patching, object, sizers);
    }
    os_unmap(exchange, sizeof *exchange);
    if (failure && patching->code)
        OS_CALL(SYS_munmap, patching->code, PLAN_CODE_SIZE);
    return failure;
}

bool patching_is_in_place(const struct patching *patching)
{
    const struct patch *patch = patching->plan->patches;
    return patching->plan->patch_count && os_is_readable(patch->address & -8UL) &&
           os_is_readable((patch->address + sizeof patch->after) & -8UL) &&
           memcmp((const void *)patch->address, patch->after, sizeof patch->after) == 0;
}

void patching_forget(struct patching *patching)
{
    for (uint32_t i = 0; i < patching->plan->patch_count; i++)
        patched_calls_disconnect(&patching->plan->patches[i]);
    OS_CALL(SYS_munmap, patching->code, PLAN_CODE_SIZE);
}
