/* What the table of runtimes knows of one whose frames and small objects the shim records. */
#pragma once

#include "profile/profile.h"

/* Where a script's code comes from, as far as its file tells. */
enum script_source { SCRIPT_STANDARD, SCRIPT_GENERATED, SCRIPT_FILE };

/* What a frame does for the program. */
enum runtime_role {
    ROLE_NONE,
    ROLE_IMPORTS,      /* Loads a module, which happens only once. */
    ROLE_RUNS_TASKS,   /* Its callers have no part in what the tasks do. */
    ROLE_PARKS_TASK,   /* Saves a task that is to wait. */
    ROLE_MANAGES_TASK, /* Makes one, if the user's code has called it. */
};

/* Patterns for a function and for its file, or else its module. */
struct role_pattern {
    enum runtime_role role;
    const char *function, *place;
};

struct script_rules {
    enum language language;
    const char *name, *key; /* For people, and in JSON. */

    bool (*is_interpreter)(const char *module);
    bool (*is_api)(const char *function); /* Of the interpreter's, for extensions. */
    bool (*is_source_file)(const char *path);
    bool (*is_standard_module)(const char *path); /* A native one. */
    enum script_source (*source_of)(const struct frame *frame);
    const struct role_pattern *roles; /* The first that matches counts. Ends with ROLE_NONE. */

    int64_t largest_small_object;        /* Its own allocator takes blocks up to this size. */
    int64_t largest_reused_object;       /* It reuses some up to this size, past any allocator. */
    const char *release_advice;          /* If that allocator keeps free memory. */
    double startup_loss_bytes;           /* What it may lose in a healthy program. */
    const char *loss_name, *loss_source; /* Of the suppression that covers this. */
};
