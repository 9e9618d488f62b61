/* Reads pprof's protobuf format. */
#pragma once

#include "codec/format.h"

bool pprof_detect(struct cursor head);
struct error *pprof_read(const struct input *input, struct profile *profile);
