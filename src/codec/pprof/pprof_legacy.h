/* The text that came before pprof's protobuf, but for gperftools' heap profiles: contention,
 * threads, Go's counts of goroutines and the like, and Java's heap and contention. */
#pragma once

#include "codec/format.h"

bool pprof_legacy_detect(struct cursor head);
struct error *pprof_legacy_read(const struct input *input, struct profile *profile);
