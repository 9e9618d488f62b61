/* What some blocks have in common. This is the only code that copies the program's data into a
 * result, and contents_find runs only if the user has asked for that. */
#pragma once

#include "common/scan_record.h"
#include "target/target.h"

enum { CONTENTS_MOST_BLOCKS = 32, CONTENTS_MOST_BYTES = 256, CONTENTS_MOST_FOUND = 6 };

/* Blocks that are spread evenly over a set. Give it the set's size, and zero the rest. */
struct contents_sample {
    uint64_t all, offered;
    unsigned count;
    struct span blocks[CONTENTS_MOST_BLOCKS];
};

/* Call it for each block of the set. Returns where to put that one, or NULL if it is not wanted. */
struct span *contents_offer(struct contents_sample *sample);

/* Large, so it belongs in scratch memory. */
struct contents {
    struct target *target;
    unsigned count;
    struct {
        size_t size;
        uint8_t bytes[CONTENTS_MOST_BYTES];
    } blocks[CONTENTS_MOST_BLOCKS];
    /* What each block has at one offset; of size 0 if it has nothing of the kind. */
    struct contents_value {
        uint8_t size;
        bool is_cut;
        char bytes[SCAN_CONTENT_SIZE];
    } values[CONTENTS_MOST_BLOCKS];
};

void contents_read(struct contents *contents, struct target *target,
                   const struct contents_sample *sample);

/* Returns how many it has found, the most telling first. Their `site` is left to the caller. */
unsigned contents_find(struct contents *contents, struct scan_content found[CONTENTS_MOST_FOUND]);
