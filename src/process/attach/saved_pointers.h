/* A program may have saved the address of free, or of one of its kin, in a heap object or on a
 * stack. Blocks that it frees that way would look leaked. The search reads the running process from
 * outside, so it makes no thread wait; the shim then changes the words that were found. */
#pragma once

#include "common/attach_request.h"
#include "process/attach/image.h"

/* Lists in the request the words that hold what those names are now bound to: the functions before
 * a start, and their hooks before a stop. It reads private memory that is in RAM, for at most a
 * second. */
void saved_pointers_find(const struct image *image, struct attach_request *request);
