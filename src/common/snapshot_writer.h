/* Writes the text of docs/internals/snapshot-format.md: for the shim from its tables, and for the
 * tool from a live profile. */
#pragma once

#include "common/snapshot_source.h"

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

void snapshot_writer_write(struct emitter *out, const struct snapshot_source *source,
                           const struct snapshot_moment *moment);

/* Lines of the memory map, which a CPU profile has too: pprof's short form with the build ID, for
 * the program alone, and the kernel's form for a module's code. */
void snapshot_writer_short_map_line(struct emitter *out, const struct record_module *module,
                                    const char *path);
void snapshot_writer_code_map_line(struct emitter *out, const struct record_module *module,
                                   const char *path);
