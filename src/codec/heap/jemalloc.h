/* Reads the profiles that jemalloc writes for jeprof. */
#pragma once

#include "codec/format.h"

bool jemalloc_detect(struct cursor head);
struct error *jemalloc_read(const struct input *input, struct profile *profile);

/* The same where the addresses have names already, and the memory map may be left out. */
struct error *jemalloc_read_named(const struct input *input, struct profile *profile);
