/* Reads the text of `go tool pprof -raw`. */
#pragma once

#include "codec/format.h"

bool pprof_raw_detect(struct cursor head);
struct error *pprof_raw_read(const struct input *input, struct profile *profile);
