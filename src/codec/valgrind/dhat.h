/* The JSON of Valgrind's DHAT, which Rust's dhat crate writes too. */
#pragma once

#include "codec/format.h"

bool dhat_detect(struct cursor head);
struct error *dhat_read(const struct input *input, struct profile *profile);
