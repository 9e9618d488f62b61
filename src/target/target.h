/* A view of one process's memory, mappings and threads. The process may be running, so every answer
 * is only how things were at the moment of asking. Nothing here stops the process or writes to it.
 *
 * Like all that builds on it, it keeps no static state and takes memory only from its scratch, so
 * the shim can use it inside malloc. */
#pragma once

#include "target/spans.h"

struct target_mapping {
    struct span span;
    uint64_t offset, inode;
    const char *path; /* "" if it has none. Valid until the next refresh. */
    bool is_readable, is_writable, is_executable, is_shared;
    bool may_hold_pointers; /* false for devices, code, and vast reservations */
};

enum target_thread_state {
    TARGET_RUNNING,  /* nothing is known of its registers */
    TARGET_BLOCKED,  /* in the kernel; its stack pointer may be known */
    TARGET_CAPTURED, /* all the registers that matter are known */
};

struct target_thread {
    struct captured_thread captured; /* the id is the process's own; what is unknown is 0 */
    enum target_thread_state state;
    char name[16];
};

struct target;

struct target_methods {
    /* Reads the mappings and threads anew. False if the process has gone. */
    bool (*refresh)(struct target *target);
    /* Whether any thread may have run since the refresh. */
    bool (*has_run)(struct target *target);
    /* Returns how many bytes could be read before the first that could not. */
    size_t (*read)(struct target *target, uintptr_t address, void *buffer, size_t size);
    /* The first part of `span` that the process may have written to, cut to about `most` bytes. */
    struct span (*first_written)(struct target *target, struct span span, size_t most);
    /* May be NULL. */
    uint64_t (*resident_bytes)(struct target *target, struct span span);
    /* Visits words that the kernel keeps for the process, such as those in epoll sets. May be NULL.
     */
    void (*kernel_words)(struct target *target, void (*visit)(void *context, uintptr_t word),
                         void *context);
};

struct target {
    const struct target_methods *methods;
    struct scratch *scratch;
    size_t page_size;
    bool is_gone;
    SCRATCH_ARRAY(struct target_mapping) mappings; /* in order of address */
    SCRATCH_ARRAY(struct target_thread) threads;

    /* Called between reads, so that the owner can pause the work, or end it by setting `is_gone`.
     * May be NULL. */
    void (*yield)(void *owner);
    void *owner;

    /* The bytes at `address`, if the caller's own memory has `size` of them; or NULL. May be NULL.
     */
    const void *(*view)(struct target *target, uintptr_t address, size_t size);
};

static inline bool target_read(struct target *target, uintptr_t address, void *buffer, size_t size)
{
    return target->methods->read(target, address, buffer, size) == size;
}

/* NULL if nothing was mapped there. */
static inline const struct target_mapping *target_mapping_at(const struct target *target,
                                                             uintptr_t address)
{
    return SPANS_FIND(&target->mappings, address);
}
