/* The program and the libraries that stacks have run through. A module keeps its id and its record
 * after it is unloaded, so that blocks stay charged to it when another takes its addresses. */
#pragma once

#include "common/record.h"
#include "shim/loader/operator_list.h"

/* Every version of CPython exports it. */
#define MODULES_PYTHON_SYMBOL "Py_GetVersion"

struct module {
    struct record_module record;
    const char *path;
    const char *loader_name;  /* the loader frees this string when it unloads the module */
    const void *eh_frame_hdr; /* or NULL */
    const uint8_t *eh_frame, *eh_frame_end; /* looked for only if there is no such header */
    const void *dynamic;
    bool is_shim, is_loader, is_python;
    void *operators_new[OPERATOR_NEW_COUNT]; /* a library's own, or NULL */
};

/* By id. Entry 0, for code in no module, is always 0. Readable without a lock. */
extern uint8_t modules_loaded[RECORD_MAX_MODULES] __attribute__((visibility("hidden")));

/* Grows whenever modules_loaded changes. Readable without a lock. */
extern uint32_t modules_generation __attribute__((visibility("hidden")));

/* A hash of the set of those that were unloaded and have not come back. Readable without a lock. */
extern uint32_t modules_absent __attribute__((visibility("hidden")));

/* Whether any module `is_python`. Readable without a lock. */
extern bool modules_have_python __attribute__((visibility("hidden")));

/* Arranges a call of modules_unloaded(id) for when `block` is freed, or returns false. It is called
 * with the table lock. */
typedef bool modules_watcher(const void *block, uint32_t id);

/* For start-up. `find_object` is libc's _dl_find_object. Without it (before glibc 2.35) the
 * first libraries are added at once, and a later one only when the loader's list is not locked. */
void modules_connect(void *find_object, modules_watcher *watcher);

/* The id of the module that holds `address`, or 0. It may take the table lock. */
uint32_t modules_find(uintptr_t address);

/* Adds the program, which readers want even when no stack reaches it. */
void modules_find_program(void);

/* Adds every loaded module, so that a signal handler need not. It takes the loader's lock. */
void modules_find_all(void);

/* Needs the table lock. */
void modules_unloaded(uint32_t id);

/* Looks for modules that have gone, where the shim does not see the loader's frees. It takes the
 * table lock. */
void modules_find_unloaded(void);

/* How often a module could not be recorded, for lack of ids or of memory. */
uint32_t modules_failures(void);

uint32_t modules_count(void);
const struct module *modules_at(uint32_t id);
