/* Valgrind's massif.out, and its xtree files in that format. */
#pragma once

#include "codec/format.h"

bool massif_detect(struct cursor head);
struct error *massif_read(const struct input *input, struct profile *profile);
