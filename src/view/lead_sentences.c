#include "view/lead_sentences.h"

#include <inttypes.h>
#include <math.h>

#include "analysis/interval.h"
#include "util/intern.h"
#include "util/readable.h"

/* A share that rests on few blocks, each standing for many, is given as its 95% interval. */
enum { ENOUGH_SEEN = 100 };

static const char *percent(const struct finding_lead *found)
{
    const double seen = (double)found->lead.seen, blocks = (double)found->lead.blocks;
    if (found->lead.kind != LEAD_OTHERS_FREED && seen < blocks && seen < ENOUGH_SEEN) {
        const double step = found->share * (1 - seen / blocks) / seen;
        const struct interval share =
            interval_of((struct estimate){found->share, found->share * step, step, true});
        const double low = 10 * floor(10 * share.low), high = 10 * ceil(10 * share.high);
        return low <= 0      ? "Some"
               : high >= 100 ? intern_format("At least %.0f%%", low)
                             : intern_format("%.0f%% to %.0f%%", low, high);
    }
    /* Some of the line's blocks were not freed, or there would be no finding. */
    const double most = found->lead.kind == LEAD_OTHERS_FREED ? 99 : 100;
    return intern_format("%.0f%%", fmin(most, round(100 * found->share)));
}

const char *sentence_of_lead(const struct finding_lead *found)
{
    const struct series_lead *lead = &found->lead;
    if (lead->kind == LEAD_OTHERS_FREED)
        return intern_format("%s of this line's blocks are freed in", percent(found));
    const char *block =
        intern_format("a %s block%s%s", readable_bytes((double)lead->owner_size).text,
                      lead->owner ? " from " : "", lead->owner ?: "");
    const char *field = lead->field
                            ?: lead->offset == LEADS_SEVERAL_OFFSETS
                               ? block
                               : intern_format("offset %" PRId64 " of %s", lead->offset, block);
    if (lead->kind == LEAD_COUNT_RAISED)
        return intern_format(
            "%s of these had their count %s raised, and not lowered by the same call, in",
            percent(found),
            lead->field ? intern_format("in %s", lead->field)
                        : intern_format("at offset %" PRId64, lead->offset));
    return intern_format(lead->kind == LEAD_OWNER_FREED
                             ? "%s of these were still pointed to by %s when that was freed in"
                             : "%s of these were in %s until it was overwritten with a block from",
                         percent(found), field);
}

const char *sentence_of_second_run(const struct leads *leads)
{
    return intern_format("If these have a reference count, run again with --references %" PRId64
                         " to see who took one.",
                         leads->count_size);
}

static const char *escaped(const char *text)
{
    VECTOR(char) out = {0};
    for (; *text; text++) {
        const unsigned char byte = (unsigned char)*text;
        const char *shown = byte == '\n'                  ? "\\n"
                            : byte == '"' || byte == '\\' ? intern_format("\\%c", byte)
                            : byte < ' ' || byte > '~'    ? intern_format("\\x%02x", byte)
                                                          : NULL;
        vector_append(&out, shown ?: text, shown ? strlen(shown) : 1);
    }
    const char *result = intern_bytes(out.items, out.count);
    vector_free(&out);
    return result;
}

const char *sentence_of_content(const struct content *content)
{
    const char *quote = content->kind == CONTENT_NUMBER ? "" : "\"";
    return intern_format(
        "%" PRId64 " of %" PRId64 " %s %s%s%s%s at offset %" PRId64, content->blocks,
        content->compared, content->kind == CONTENT_POINTED_TEXT ? "point to" : "hold", quote,
        escaped(content->value), quote, content->is_cut ? "..." : "", content->offset);
}
