#include "series/outside_triggers.h"

static bool has_passed(uint64_t value, uint64_t mark, uint64_t interval)
{
    return interval && value >= mark && value - mark >= interval;
}

enum record_trigger outside_triggers_poll(struct outside_triggers *triggers,
                                          const struct source *source, uint64_t *wait)
{
    struct live_header header;
    if (!error_is_none(live_read_header(source->file, &header)))
        return RECORD_NO_TRIGGER;
    const uint64_t allocated = header.totals.counts.allocated_bytes,
                   live = header.totals.counts.live_bytes, now = source_elapsed(source, &header),
                   ticks = triggers->time ? now / triggers->time : 0;
    if (triggers->time && triggers->time - now % triggers->time < *wait)
        *wait = triggers->time - now % triggers->time;
    enum record_trigger trigger =
        ticks > triggers->ticks                                            ? RECORD_BY_TIMER
        : has_passed(allocated, triggers->allocated, triggers->allocation) ? RECORD_BY_ALLOCATION
        : has_passed(allocated - live, triggers->freed, triggers->deallocation)
            ? RECORD_BY_DEALLOCATION
        : has_passed(live, triggers->highest, triggers->inuse) ? RECORD_BY_INUSE
                                                               : RECORD_NO_TRIGGER;
    if (trigger) {
        triggers->allocated = allocated;
        triggers->freed = allocated - live;
        triggers->highest = live > triggers->highest ? live : triggers->highest;
        triggers->ticks = ticks;
    }
    return trigger;
}
