/* Stacks as Valgrind's tools write them. */
#pragma once

#include "profile/profile.h"
#include "util/cursor.h"
#include "util/vector.h"

struct valgrind_frame {
    uint64_t address; /* 0 if the text has none. */
    struct frame frame;
};

NAMED_VECTOR(valgrind_stack, struct valgrind_frame); /* Leaf first. */

/* From "0x401000: main (a.c:12)" or "0x401000: ??? (in /lib/libm.so)". Other text is a name. */
struct valgrind_frame valgrind_stack_parse(struct cursor text);

/* Adds an exact sample whose values are 0. */
struct sample *valgrind_stack_add_sample(const struct valgrind_stack *stack,
                                         struct profile *profile);
