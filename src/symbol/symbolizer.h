/* Turns addresses into functions, files, lines and inlined frames. A symbolizer keeps the binaries
 * it has opened and the addresses it has seen, so use one for a whole series. Not thread-safe. */
#pragma once

#include "profile/profile.h"
#include "profile/signature.h"

struct symbolizer;

/* `folders` are searched for binaries and debug files before the paths that a profile records. */
struct symbolizer *symbolizer_new(const char *const *folders, size_t folder_count);
void symbolizer_free(struct symbolizer *symbolizer);

/* From now on libc's frames get names but no lines, which saves most of a short summary's time. */
void symbolizer_skip_libc(struct symbolizer *symbolizer);

/* Names each location that has a module and no frames, where it can be sure; the others keep none.
 * A binary that is missing or has been rebuilt gets one warning on stderr. */
void symbolizer_apply(struct symbolizer *symbolizer, struct profile *profile);

/* What DWARF declares of a function in any profile that the symbolizer was applied to. */
enum signature symbolizer_signature(struct symbolizer *symbolizer, const struct frame *frame);
