/* Writes the text of docs/internals/snapshot-format.md: for the shim from its tables, and for the
 * tool from a live profile. */
#pragma once

#include "common/emit.h"
#include "common/scan_record.h"

enum { SNAPSHOT_WRITER_VERSION = 1 };

struct snapshot_moment {
    enum record_trigger trigger;
    const char *reason;
    uint64_t number, unix_time, elapsed;
    const char *missing;                /* why the process was not profiled, or NULL */
    const char *drop_cause;             /* of the dropped samples, or NULL for a want of memory */
    const struct record_memory *memory; /* or NULL */
    uint64_t profiler_bytes;
    struct record_activity activity; /* left out without `cpu` */
};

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

void snapshot_writer_write(struct emitter *out, const struct snapshot_source *source,
                           const struct snapshot_moment *moment);

/* Lines of the memory map, which a CPU profile has too: pprof's short form with the build ID, for
 * the program alone, and the kernel's form for a module's code. */
void snapshot_writer_short_map_line(struct emitter *out, const struct record_module *module,
                                    const char *path);
void snapshot_writer_code_map_line(struct emitter *out, const struct record_module *module,
                                   const char *path);
