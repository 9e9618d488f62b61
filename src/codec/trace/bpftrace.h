/* Reads the stacks that bpftrace prints. One form is a sample at a time, from
 * printf("%lld %d %s\n", elapsed, tid, ustack): a line "NANOSECONDS TID", then indented frames,
 * leaf first. The other is a map of stacks to counts, from @[ustack] = count(). */
#pragma once

#include "codec/format.h"
#include "codec/trace.h"

struct bpftrace_sample {
    bool timed;      /* False for a map's entry, which has no time and no thread. */
    int64_t time;    /* Nanoseconds. */
    uint64_t thread; /* Its id. */
    int64_t count;   /* 1, or the value of a map's entry. */
    struct trace_frames frames;
};

/* Parses a line at a time, for a pipe. A zeroed parser is ready. Its fields are private. */
struct bpftrace_parser {
    struct bpftrace_sample open, finished;
    bool is_open;
};

/* Takes one line, with or without its ending. Sets `*sample` to the sample that this line finishes,
 * which lasts until the next call, or to NULL. A sample may have no frames. bpftrace's own messages
 * are skipped. Any other line gives an error without a place, and parsing can go on. */
struct error *bpftrace_feed(struct bpftrace_parser *parser, struct cursor line,
                            const struct bpftrace_sample **sample);

/* At the end of the input: the sample that was still open, or NULL. */
const struct bpftrace_sample *bpftrace_finish(struct bpftrace_parser *parser);

void bpftrace_free(struct bpftrace_parser *parser);

bool bpftrace_detect(struct cursor head);
struct error *bpftrace_read(const struct input *input, struct profile *profile);
