/* V8's sampling heap profile, which Chrome DevTools' Memory panel loads. */
#pragma once

#include "codec/format.h"

bool heapprofile_detect(struct cursor head);
struct error *heapprofile_read(const struct input *input, struct profile *profile);
struct error *heapprofile_write(const struct profile *profile, size_t type, FILE *stream);
