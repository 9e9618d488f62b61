/* Finds the files that belong to a module, and refuses other builds. */
#pragma once

#include "profile/profile.h"
#include "symbol/dwarf/supplement.h"
#include "symbol/elf/elf_file.h"
#include "symbol/find/debuginfod.h"
#include "util/map.h"

/* Zero it, and add the folders to look in first. */
struct search {
    VECTOR(const char *) folders;
    bool is_offline;           /* No server is asked. */
    uint64_t most_debug_bytes; /* A file with more DWARF gives only its symbols. 0 is no limit. */
    VECTOR(const char *) folder_files; /* Private, as is the rest. */
    struct map file_of_build_id;
    bool scanned;
    struct debuginfod debuginfod;
};

/* Opens the module's binary, or says why it cannot be used and what to do. */
struct error *search_binary(struct search *search, const struct module *module,
                            struct elf_file *binary);

/* Opens a separate debug file, by build ID or by the debug link of `binary`, which need not be
 * open. */
bool search_debug_file(struct search *search, const struct module *module,
                       const struct elf_file *binary, struct elf_file *debug);

/* Opens the supplementary file that `user`, the module's file with DWARF, asks for. If there is
 * only one of another build, sets `*other` to its path. */
bool search_supplement(struct search *search, const struct module *module,
                       const struct elf_file *user, struct supplement wanted,
                       struct elf_file *found, const char **other);

/* Opens the package of split DWARF that has the unit, or failing that one that does not. `binary`
 * and `debug` need not be open. */
bool search_package(struct search *search, const struct module *module,
                    const struct elf_file *binary, const struct elf_file *debug, uint64_t unit,
                    struct elf_file *package);

void search_free(struct search *search);
