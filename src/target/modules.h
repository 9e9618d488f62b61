/* The ELF files that a target has loaded, found from its mappings and their headers. */
#pragma once

#include "common/record.h"
#include "target/target.h"

struct target_module {
    struct span span;
    struct record_module record; /* without the file's size and time */
    const char *path;
};

typedef SCRATCH_ARRAY(struct target_module) target_modules;

/* In order of address. */
void target_modules_find(struct target *target, target_modules *modules);

/* The last part of its path. */
const char *target_module_name(const struct target_module *module);
