/* A snapshot's rows hold native frames only. This puts the script frames back among them. */
#pragma once

#include "profile/profile.h"
#include "util/cursor.h"
#include "util/map.h"

struct script_place {
    size_t sample;
    uint32_t level, location; /* `level` native frames are nearer to the leaf. */
};

/* Start it zeroed. */
struct script_records {
    struct map location_of_id; /* Plus 1. */
    VECTOR(struct script_place) places;
    VECTOR(char) text;
};

/* Text that tells a row's stack from any other's: its addresses, and the script frames that its
 * site names on the first line of `rest`. It lasts until the next call. */
struct cursor script_records_stack_text(struct script_records *records, struct cursor addresses,
                                        struct cursor rest);

/* Takes a site's `python` value, for the profile's last sample. False if it is malformed. */
bool script_records_place(struct script_records *records, const struct profile *profile,
                          struct cursor value);

/* Call it once nothing else will refer to a row's frames by level. */
void script_records_finish(const struct script_records *records, struct profile *profile);

void script_records_free(struct script_records *records);
