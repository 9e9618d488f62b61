/* Reads the binary CPU profiles of gperftools' libprofiler. */
#pragma once

#include "codec/format.h"

bool cpu_binary_detect(struct cursor head);
struct error *cpu_binary_read(const struct input *input, struct profile *profile);

/* The same where the addresses have names already, and the trailer and map may be left out. */
struct error *cpu_binary_read_named(const struct input *input, struct profile *profile);
