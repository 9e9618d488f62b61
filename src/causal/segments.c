#include "causal/segments.h"

#include "shim/base/key_index.h"

enum {
    LONG_TICKS = 2,     /* A segment that lasts this long has samples enough of its own. */
    LEAST_HISTORY = 4,  /* With fewer samples, a kind's share is not used. */
    HEAVIEST_TICKS = 4, /* A longer gap means that the signal was blocked. */
};

void segments_begin(struct segments *segments, uintptr_t call, uint64_t now)
{
    segments->first_call = call;
    segments->start = now;
    segments->covered = segments->samples = segments->samples_counted = 0;
}

void segments_skip(struct segments *segments, uint64_t time)
{
    segments->start += time;
    segments->last_sample += time;
}

static uint64_t since(uint64_t then, uint64_t now)
{
    return now > then ? now - then : 0;
}

static bool is_long(const struct segments *segments, uint64_t now)
{
    return since(segments->start, now) >= LONG_TICKS * segments->tick ||
           segments->samples >= SEGMENT_LATEST;
}

static int64_t count_samples(struct segments *segments, causal_line selected)
{
    uint64_t time = 0;
    for (; segments->samples_counted < segments->samples; segments->samples_counted++) {
        unsigned place = segments->samples_counted % SEGMENT_LATEST;
        if (selected && segments->latest[place].line == selected)
            time += segments->latest[place].weight;
    }
    return (int64_t)time;
}

int64_t segments_sample(struct segments *segments, causal_line line, causal_line selected,
                        uint64_t now)
{
    /* A pause begins at a tick, so the thread runs for less than a tick before the next. */
    uint64_t weight = segments->samples ? since(segments->last_sample, now) : segments->tick;
    unsigned place = segments->samples++ % SEGMENT_LATEST;
    uint64_t heaviest = HEAVIEST_TICKS * segments->tick;
    segments->latest[place].line = line;
    segments->latest[place].weight = weight < heaviest ? weight : heaviest;
    segments->covered += weight;
    segments->last_sample = now;
    return is_long(segments, now) ? count_samples(segments, selected) : 0;
}

/* On a busy core a thread can run between ticks. Its last sample then stands for those it missed.
 */
static int64_t count_missed_ticks(const struct segments *segments, causal_line selected,
                                  int64_t length)
{
    int64_t missed = length - (int64_t)segments->covered;
    bool is_selected = selected && segments->samples &&
                       segments->latest[(segments->samples - 1) % SEGMENT_LATEST].line == selected;
    return is_selected && missed > (int64_t)segments->tick ? missed : 0;
}

static int64_t share_of(struct segment_kind *kind, causal_line line, int64_t time)
{
    if (kind->counted_line != line) {
        kind->counted_line = line;
        kind->hits = 0;
        for (unsigned i = 0; i < kind->count; i++)
            kind->hits += kind->lines[i] == line;
    }
    return kind->hits ? time * kind->hits / kind->count : 0;
}

static void remember(struct segment_kind *kind, uint64_t key, const struct segments *segments)
{
    if (kind->key != key)
        kind->count = kind->next = 0;
    kind->key = key;
    kind->counted_line = CAUSAL_NO_LINE;
    for (unsigned i = 0; i < segments->samples && i < SEGMENT_LATEST; i++) {
        kind->lines[kind->next] = segments->latest[i].line;
        kind->next = (kind->next + 1) % SEGMENT_HISTORY;
        kind->count += kind->count < SEGMENT_HISTORY;
    }
}

/* Its own slot, or else the one of two with less to lose. */
static struct segment_kind *find_kind(struct segments *segments, uint64_t key)
{
    uint64_t slot = key >> (64 - SEGMENT_KIND_BITS);
    struct segment_kind *first = &segments->kinds[slot], *second = &segments->kinds[slot ^ 1];
    bool is_first = first->key == key || (second->key != key && first->count <= second->count);
    return is_first ? first : second;
}

int64_t segments_end(struct segments *segments, uintptr_t call, causal_line selected, uint64_t now)
{
    bool was_long = is_long(segments, now);
    uint64_t key = key_mix(key_mix(1 + was_long, segments->first_call), call);
    struct segment_kind *kind = find_kind(segments, key);
    int64_t length = (int64_t)since(segments->start, now), time = 0;
    bool is_known = selected && kind->key == key && kind->count >= LEAST_HISTORY;
    if (was_long || !is_known)
        time = count_samples(segments, selected);
    if (is_known)
        time += share_of(kind, selected, was_long ? length - (int64_t)segments->covered : length);
    else
        time += count_missed_ticks(segments, selected, length);
    if (segments->samples)
        remember(kind, key, segments);
    return time;
}
