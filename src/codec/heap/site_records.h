/* Reads the records that add to the row above them: `site` and `reach`. */
#pragma once

#include "codec/heap/script_records.h"
#include "profile/profile.h"
#include "util/lines.h"
#include "util/map.h"

struct unloaded_frame {
    size_t sample;
    uint64_t level, module_id;
};

/* Start it zeroed. */
struct site_records {
    struct map module_of_id; /* Plus 1. */
    VECTOR(struct unloaded_frame) unloaded;
    struct script_records scripts;
};

struct error *site_records_read_site(struct site_records *records, struct profile *profile,
                                     const struct lines *lines, struct cursor line);

struct error *site_records_read_reach(struct site_records *records, struct profile *profile,
                                      const struct lines *lines, struct cursor line);

/* Completes the samples once every line is read. */
struct error *site_records_finish(struct site_records *records, struct profile *profile,
                                  const struct lines *lines);

void site_records_free(struct site_records *records);
