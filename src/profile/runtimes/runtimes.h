/* The one table of what is particular to each language runtime, and to libraries that keep a heap
 * of their own. The rest of the tool asks the table, and names none of them.
 *
 * For the account to name a runtime's heap, a row in runtimes.c is enough. Ruby has one.
 *
 * For stacks to have Ruby's own frames too:
 * 1. In the shim, read them. shim/python shows the three parts: find the interpreter, walk a
 *    thread's frames without a lock, and give each one's function, file and line to script_names.h.
 *    mixed_stack.c then puts them among the native frames, for memory and for time.
 * 2. Add LANGUAGE_RUBY to `enum language`, and let the snapshot's records of frames say which
 *    language they are of. Today all are Python's.
 * 3. Write ruby.c here, after cpython.c, and let Ruby's row point to its `struct script_rules`.
 * Blame, the folding of the interpreter's frames, findings and views then follow from the row. */
#pragma once

#include "profile/runtimes/script_rules.h"

enum { RUNTIME_MOST_PATTERNS = 4 };

struct runtime {
    const char *heap;   /* What to call its own heap. */
    const char *advice; /* How to see into that. */
    const char *modules[RUNTIME_MOST_PATTERNS], *functions[RUNTIME_MOST_PATTERNS];
    double garbage_bytes; /* What its collector may let pile up in malloc before it runs. */
    const struct script_rules *scripts; /* Or NULL. */
    const struct runtime
        *beside_objects; /* With `scripts`: what it maps while its objects are recorded. */
};

/* The runtime that the frame is part of, or NULL. */
const struct runtime *runtime_of_frame(const struct frame *frame);

/* NULL for LANGUAGE_NATIVE. */
const struct script_rules *runtime_scripts(enum language language);

/* For formats that do not say. `path` may be NULL, here and below. */
enum language runtime_language_of_file(const char *path);

bool runtime_is_interpreter(const char *path);
bool runtime_is_standard_module(const char *path);
bool runtime_is_api(const char *function);

enum runtime_role runtime_role_of(const struct frame *frame);
