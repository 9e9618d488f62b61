/* Functions, inlined calls and lines from DWARF. Only the units that are asked about are read. */
#pragma once

#include <elfutils/libdw.h>

#include "profile/profile.h"
#include "profile/signature.h"
#include "symbol/dwarf/call_sites.h"
#include "symbol/elf/elf_file.h"

struct debug_info;

/* A unit of split DWARF that libdw did not find. */
struct split_unit {
    const char *name; /* Of its .dwo file; NULL if nothing is missing. */
    uint64_t id;
    bool has_copy; /* Of its inlined calls, in the skeleton. llvm-symbolizer can use that. */
};

/* The files must stay open; `supplement` is not open if there is none. Close the result even after
 * an error. */
struct error *debug_info_open(const struct elf_file *file, const struct elf_file *supplement,
                              struct debug_info **opened);
void debug_info_close(struct debug_info *info);

/* For reading types and variables: libdw's handle, and the unit at an ELF address, if any. */
Dwarf *debug_info_dwarf(const struct debug_info *info);
bool debug_info_unit(struct debug_info *info, uint64_t address, Dwarf_Die *unit);

/* Appends the frames at an ELF address, innermost first; none if it is not covered. A frame's
 * `function` is NULL where only a line is known, and its `symbol` is set if it had a mangled name.
 * Returns the split unit that would have had the frames, if that is missing. */
struct split_unit debug_info_frames(struct debug_info *info, uint64_t address, bool is_folded,
                                    struct frame_list *frames);

/* Appends one unit's functions at the address: several if a linker folded them. */
void debug_info_functions(struct debug_info *info, uint64_t address, struct frame_list *functions);

/* Of the function whose code is at the address. They last as long as `info`. */
struct call_sites debug_info_call_sites(struct debug_info *info, uint64_t address);

/* Whether the source defines a C function of this interned name. False for a mere alias. */
bool debug_info_defines(struct debug_info *info, const char *name);

/* The same of the unit at an address, which is much quicker to tell. */
bool debug_info_unit_defines(struct debug_info *info, uint64_t address, const char *name);

/* Of frame number `level` at an address; unknown unless the address has `count` frames. */
enum signature debug_info_signature(struct debug_info *info, uint64_t address, size_t level,
                                    size_t count);

/* As debug_field, for the functions at an address. */
const char *debug_info_field(struct debug_info *info, uint64_t address, uint64_t size,
                             uint64_t offset);
