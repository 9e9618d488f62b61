/* The recordings of KDE's heaptrack, after its interpreter has named the addresses. */
#pragma once

#include "codec/format.h"

bool heaptrack_detect(struct cursor head);
struct error *heaptrack_read(const struct input *input, struct profile *profile);
