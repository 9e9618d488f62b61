/* Changes what a symbol is bound to, where exporting one of our own would mislead the program. For
 * start-up, or under the loader's lock. A page that cannot be made writable is left as it is, and
 * counted. */
#pragma once

#include "shim/loader/elf_object.h"

#include <stddef.h>

struct rebinding {
    const char *name;
    void *target;
};

extern uint32_t rebind_failures __attribute__((visibility("hidden")));

/* Makes the pages from `first` to `last` writable, and then as the loader left them. */
bool rebind_unprotect(struct elf_object *object, const void *first, const void *last);
void rebind_protect(const struct elf_object *object, const void *first, const void *last);

/* Whether the loader left the page read-only. */
bool rebind_is_protected(const struct elf_object *object, const void *address);

bool rebind_is_first_to_define(const struct elf_object *owner, const char *name);

/* Redirects the searches to come that end at `owner`: lazy binding, dlopen and dlsym. */
void rebind_symbols(struct elf_object *owner, const struct rebinding *table, size_t count);

/* Redirects one object's calls. An entry with no target is passed over. */
void rebind_imports(struct elf_object *object, const struct rebinding *table, size_t count);

/* Binds the shim's own calls of memcpy, strcmp and their kin to `libc`. A sanitizer that took them
 * would not know of the shim's locks, and would report races. */
void rebind_own_string_calls(const struct elf_object *libc);

/* Redirects every call of functions that `owner` defines: those that are bound already, and those
 * of lazy binding, dlopen and dlsym to come. Clears the targets of names it does not define. */
void rebind_definitions(struct elf_object *owner, struct rebinding *table, size_t count);

/* Takes those of the shim's exports whose names pass `matches` out of later symbol searches,
 * unless a loaded object needs one of them. */
void rebind_withdraw(bool (*matches)(const char *name), const char *const *names, size_t count);
