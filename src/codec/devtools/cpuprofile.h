/* V8's CPU profile. Both the list of nodes and the old nested form are read; the list is written.
 */
#pragma once

#include "codec/format.h"

bool cpuprofile_detect(struct cursor head);
struct error *cpuprofile_read(const struct input *input, struct profile *profile);
struct error *cpuprofile_write(const struct profile *profile, size_t type, FILE *stream);
