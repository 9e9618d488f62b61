/* Folded stacks, as flame graph tools take them: "root;caller;leaf 123" on each line. */
#pragma once

#include "codec/codec.h"

struct error *folded_write(const struct profile *profile, const struct write_options *options,
                           FILE *stream);
