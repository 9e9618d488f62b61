/* Frames from a package of split DWARF, through llvm-symbolizer. libdw reads packages itself from
 * 0.191 on, if they lie beside the binary. */
#pragma once

#include "profile/profile.h"
#include "symbol/coprocess.h"
#include "symbol/elf/elf_file.h"

/* Zero it, and open `file`. Without that, the .dwo files are read. */
struct dwp {
    struct elf_file file;
    struct coprocess reader;
    bool was_started, was_probed, is_readable;
};

bool dwp_has_unit(const struct elf_file *package, uint64_t id);

/* Appends the frames at an ELF address of `skeleton`, the file with the rest of the DWARF. False if
 * there is no llvm-symbolizer, or it cannot read the package. */
bool dwp_frames(struct dwp *dwp, const struct elf_file *skeleton, uint64_t address,
                struct frame_list *frames);

void dwp_close(struct dwp *dwp);
