/* Reads the text of `perf script`. */
#pragma once

#include "codec/format.h"

bool perf_detect(struct cursor head);
struct error *perf_read(const struct input *input, struct profile *profile);
