/* speedscope's own JSON, which py-spy, rbspy and others write. */
#pragma once

#include "codec/format.h"

bool speedscope_detect(struct cursor head);
struct error *speedscope_read(const struct input *input, struct profile *profile);
