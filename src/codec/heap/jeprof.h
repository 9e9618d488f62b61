/* Reads what `jeprof --raw` and `google-pprof --raw` write: a table of names, then a heap or CPU
 * profile whose addresses it names. */
#pragma once

#include "codec/format.h"

bool jeprof_detect(struct cursor head);
struct error *jeprof_read(const struct input *input, struct profile *profile);
