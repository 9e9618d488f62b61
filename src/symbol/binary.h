/* One build of a module, with every file that helps to name its code. */
#pragma once

#include "symbol/dwarf/debug_info.h"
#include "symbol/dwarf/dwp.h"
#include "symbol/elf/symbol_table.h"
#include "symbol/find/search.h"

/* It must not move once it is open. Any of the files may be absent. */
struct binary {
    struct module module; /* The first that it was opened for. */
    struct elf_file file, debug_file, mini_debug_file, supplement;
    struct dwp package;
    struct symbol_table symbols;
    struct symbol_table variables[2]; /* Globals, and threads' variables. */
    struct debug_info *debug_info;

    /* Private. */
    struct search *search;
    const struct name_gap *gap; /* Of code that `debug_info` does not cover. */
    bool has_sought_package;
    struct keyset gaps;
};

/* The error says why the module's own file cannot be used. The binary is open all the same, and a
 * debug file may be enough. */
struct error *binary_open(struct binary *binary, struct search *search, const struct module *module,
                          bool wants_dwarf);
void binary_close(struct binary *binary);

/* Turns an address in a process that had the binary loaded as `module` into an ELF address. */
bool binary_elf_address(const struct binary *binary, const struct module *module,
                        uint64_t *address);

/* Appends the frames at an ELF address, innermost first. If there are none, says why if it can. */
const struct name_gap *binary_frames(struct binary *binary, uint64_t address,
                                     struct frame_list *frames);

/* The name of the variable at an ELF address, or at an offset in the TLS; or NULL. `size` gets
 * the variable's, or 0. */
const char *binary_variable(struct binary *binary, uint64_t address, bool is_thread_local,
                            uint64_t *size);
