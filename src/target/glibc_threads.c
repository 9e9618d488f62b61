#include "target/glibc_threads.h"

#include "common/system_library.h"

#include <stddef.h>
#include <string.h>

enum { RELEASED_BIT = 0x20, LARGEST_TOP = 1 << 20, MOST_THREADS = 1 << 20, ALIGNMENT = 16 };

/* glibc's struct pthread, as far as it has stood unchanged from 2.28 to 2.43. The pointer to its
 * own `first_keys` shows that this is one. */
struct descriptor {
#ifdef __x86_64__
    uintptr_t header[88];
#else
    uintptr_t header[24];
#endif
    uintptr_t next, previous;
    int32_t id, unused;
    uintptr_t robust[4], cleanup[2];
    uint32_t cancellation, flags;
    uintptr_t first_keys[64], keys[32];
    uintptr_t rest[32]; /* somewhere here are the start and size of its stack */
};

static struct span stack_of(const struct descriptor *descriptor, uintptr_t address)
{
    for (size_t i = 0; i + 1 < sizeof descriptor->rest / sizeof *descriptor->rest; i++) {
        struct span stack = {descriptor->rest[i], descriptor->rest[i] + descriptor->rest[i + 1]};
        if (stack.start && span_holds(stack, address) && stack.end - address < LARGEST_TOP &&
            stack.end - address >= sizeof *descriptor)
            return stack;
    }
    return (struct span){0, 0};
}

/* The list may change meanwhile, so each link is checked against the one before. */
static void follow_list(struct target *target, uintptr_t head, uintptr_t first,
                        glibc_threads *threads)
{
    struct descriptor descriptor;
    for (uintptr_t previous = head, link = first; link != head && threads->count < MOST_THREADS;
         previous = link, link = descriptor.next) {
        const uintptr_t address = link - offsetof(struct descriptor, next);
        const struct target_mapping *mapping = target_mapping_at(target, address);
        if (!mapping || !mapping->may_hold_pointers || !mapping->is_writable ||
            !target_read(target, address, &descriptor, sizeof descriptor) ||
            descriptor.previous != previous ||
            descriptor.keys[0] != address + offsetof(struct descriptor, first_keys))
            return;
        enum glibc_thread_state state = descriptor.id > 0 ? GLIBC_THREAD_LIVING
                                        : descriptor.cancellation & RELEASED_BIT
                                            ? GLIBC_THREAD_RELEASED
                                            : GLIBC_THREAD_UNJOINED;
        SCRATCH_PUSH(target->scratch, threads,
                     {{address, address + sizeof descriptor},
                      stack_of(&descriptor, address),
                      descriptor.id,
                      state});
    }
}

/* The heads of the lists are variables of the loader, or before 2.34 of libpthread. A static
 * program has them among its own. */
void glibc_threads_find(struct window *window, const target_modules *modules,
                        glibc_threads *threads)
{
    bool is_static = true;
    for (size_t i = 0; i < modules->count; i++)
        is_static &= system_library_of(modules->items[i].path) != SYSTEM_LOADER;
    threads->count = 0;
    for (size_t i = 0; i < modules->count; i++) {
        const struct target_module *module = &modules->items[i];
        const enum system_library library = system_library_of(module->path);
        if (!is_static && library != SYSTEM_LOADER && library != SYSTEM_LIBPTHREAD)
            continue;
        struct span rest = {module->record.text_end, module->span.end};
        for (struct window_piece piece; window_next(window, &rest, &piece);) {
            for (size_t at = 0; at + 1 < piece.count; at++) {
                uintptr_t next = piece.words[at], previous = piece.words[at + 1];
                if (next && previous && (next | previous) % ALIGNMENT == 0 &&
                    !span_holds(module->span, next) && target_mapping_at(window->target, previous))
                    follow_list(window->target, piece.address + 8 * at, next, threads);
            }
        }
    }
}
