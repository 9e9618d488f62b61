/* Reads the binary CPU profiles of gperftools' libprofiler. */
#pragma once

#include "codec/format.h"

bool cpu_binary_detect(struct cursor head);
struct error *cpu_binary_read(const struct input *input, struct profile *profile);
