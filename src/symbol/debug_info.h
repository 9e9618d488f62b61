/* Functions, inlined calls and lines from DWARF. Only the units that are asked about are read. */
#pragma once

#include "profile/profile.h"
#include "profile/signature.h"
#include "symbol/elf_file.h"

struct debug_info;

/* NULL if the file has none. The file must stay open. */
struct debug_info *debug_info_open(const struct elf_file *file);
void debug_info_close(struct debug_info *info);

/* Appends the frames at an ELF address, innermost first; none if it is not covered. A frame's
 * `function` is NULL where only a line is known, and its `symbol` is set if it had a mangled name.
 */
void debug_info_frames(struct debug_info *info, uint64_t address, struct frame_list *frames);

/* Of frame number `level` at an address; unknown unless the address has `count` frames. */
enum signature debug_info_signature(struct debug_info *info, uint64_t address, size_t level,
                                    size_t count);
