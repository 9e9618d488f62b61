/* Folded stacks, as flame graph tools take them: "root;caller;leaf 123" on each line. */
#pragma once

#include "codec/format.h"

bool folded_detect(struct cursor head);
struct error *folded_read(const struct input *input, struct profile *profile);
struct error *folded_write(const struct profile *profile, size_t type, FILE *stream);
