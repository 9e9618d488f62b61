/* Finds, on this machine only, the files that belong to a module, and refuses other builds. */
#pragma once

#include "profile/profile.h"
#include "symbol/elf_file.h"
#include "util/map.h"

/* Zero it, and add the folders to look in first. */
struct search {
    VECTOR(const char *) folders;
    VECTOR(const char *) folder_files; /* Private, as is the rest. */
    struct map file_of_build_id;
    bool scanned;
};

/* Opens the module's binary, or says why it cannot be used and what to do. */
struct error *search_binary(struct search *search, const struct module *module,
                            struct elf_file *binary);

/* Opens a separate debug file, by build ID or by the debug link of `binary`, which need not be
 * open. */
bool search_debug_file(struct search *search, const struct module *module,
                       const struct elf_file *binary, struct elf_file *debug);

void search_free(struct search *search);
