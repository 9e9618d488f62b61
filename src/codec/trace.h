/* For readers of frames that are named already and of timed samples, as in perf's text. */
#pragma once

#include "profile/profile.h"
#include "util/cursor.h"
#include "util/vector.h"

/* Strings are interned, and NULL if unknown. */
struct trace_frame {
    const char *function, *module, *file;
    uint32_t line;
    uint64_t address; /* 0 if unknown. */
    bool is_absolute; /* The address is the process's, and no offset into `module`. */
    bool inlined;
    uint64_t offset; /* Into the function. */
};

NAMED_VECTOR(trace_frames, struct trace_frame); /* Leaf first. */

/* Fills in a frame from "name", "name+12", "name+0xc", "0x401000" or "[unknown]". */
void trace_parse_symbol(struct cursor text, struct trace_frame *frame);

/* Parses perf's "401000 name+0xc (/bin/module)", whose last part is optional. */
bool trace_parse_perf_frame(struct cursor text, struct trace_frame *frame);

/* Whether a frame's text ends with an offset, an address or a module, so that its name is whole. */
bool trace_frame_is_whole(struct cursor text);

/* A frame that is `unresolved` if its name is only an address, or its module and an offset. */
struct frame trace_named_frame(const char *name, const char *module);

/* Adds a sample whose first value is `count`. */
struct sample *trace_add_sample(struct profile *profile, const struct trace_frame *frames,
                                size_t depth, int64_t count);

/* Marks the profile `timed`, puts its samples in order, and sets its duration. */
void trace_order_by_time(struct profile *profile);
