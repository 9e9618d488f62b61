/* What `heapsamp run` says on stderr once its program has ended. */
#pragma once

#include "series/collector.h"
#include "series/loader.h"

struct run_summary {
    const struct collector *collector;
    struct loader *loader;
    pid_t program;
    const char *prefix;
    const char *name, *ending;  /* "./server" and "exited with status 0" */
    const char *folder;         /* Paths are shown relative to it. May be NULL. */
    const char *root;           /* Where an attached container's files are; else "" or NULL. */
    const char *why_unprofiled; /* Why the program could not be profiled, or NULL. */
    bool was_killed;
    bool is_brief; /* Tell only of deaths. */
};

void run_summary_print(const struct run_summary *summary);
