/* Reads gperftools' heap profile text, of which heapsamp's snapshots are a kind. */
#pragma once

#include "profile/profile.h"
#include "util/input.h"

bool heap_detect(struct cursor head);
struct error *heap_read(const struct input *input, struct profile *profile);

/* The same where the addresses have names already, and the memory map may be left out. */
struct error *heap_read_named(const struct input *input, struct profile *profile);
