/* Reads functions' declarations from DWARF. Nothing is opened until a function is asked about. */
#pragma once

#include "profile/profile.h"
#include "profile/signature.h"

struct signatures;

/* `folders` are as for symbolizer_new. */
struct signatures *signatures_new(const char *const *folders, size_t folder_count);
void signatures_free(struct signatures *signatures);

/* Remembers where the functions of a symbolized profile are. */
void signatures_note(struct signatures *signatures, const struct profile *profile);

enum signature signatures_find(struct signatures *signatures, const struct frame *frame);
