/* Reads the stacks that DTrace prints, one by one or as an aggregation. */
#pragma once

#include "codec/format.h"

bool dtrace_detect(struct cursor head);
struct error *dtrace_read(const struct input *input, struct profile *profile);
