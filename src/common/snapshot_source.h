/* The tables that a snapshot is written from. */
#pragma once

#include "common/emit.h"
#include "common/scan_record.h"

/* The writer trusts these: every id in a site or node must be one that they can look up. */
struct snapshot_source {
    const struct record_run *run;
    const struct record_totals *totals;
    const struct record_allocator *allocator;
    const struct record_progress *points;
    uint32_t point_count, module_count, site_count, script_frame_count;
    const uint8_t *module_is_loaded; /* by id */
    const struct scan_result *scan;  /* or NULL */
    struct scan_skip skip;

    void *context;
    const struct record_module *(*module)(void *context, uint32_t id, const char **path);
    const struct record_node *(*node)(void *context, uint32_t id);
    const char *(*thread_name)(void *context, uint32_t id);
    const struct record_script_frame *(*script_frame)(void *context, uint32_t id);
    const char *(*script_text)(void *context, uint32_t id);
    /* Called in order of id. The writer may change the site, so it gets a copy. */
    struct record_site *(*site)(void *context, uint32_t id);
    /* Writes the process's memory map, or returns false having written nothing. May be NULL. */
    bool (*memory_map)(void *context, struct emitter *out);
};
