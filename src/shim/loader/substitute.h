/* Rebinds a running process, in a way that can be undone. It goes by address and not by name:
 * every symbol and every global word that leads to a function is made to lead to its hook. That
 * covers the GOT, pointers that the program has saved in globals, and libraries loaded later, and
 * leaves alone any pointer that the program has set to something else.
 *
 * The caller holds the loader's lock, or is the only thread. */
#pragma once

#include "shim/loader/elf_object.h"

/* Of several names for one function, the first gets its hook. NULL is passed over. */
void substitute_add(const void *function, const void *hook);

/* Whether the object defines a function that has been added. */
bool substitute_is_owner(const struct elf_object *object);

/* Until the next call, applying and undoing also cover the words at these addresses, and the
 * registers that a stopped thread will go on with. Only for a thread that the tool holds. */
struct user_regs_struct;
void substitute_include(const uint64_t *addresses, size_t count,
                        struct user_regs_struct *registers);

/* The words of an object that `is_spared` stay as they are. Failures count in rebind_failures. */
void substitute_apply(bool (*is_spared)(const struct elf_object *object));

/* Restores whatever leads to a hook by now, and forgets the functions. */
void substitute_undo(void);

/* Applies the functions that have been added, and forgets them, so that they stay replaced. */
void substitute_for_good(void);
