#include "scan/profiled/site_contents.h"

#include "common/emit.h"

#include <string.h>

enum {
    MOST_BLOCKS = 32, /* of a site, evenly spread */
    MOST_BYTES = 256,
    MOST_FOR_SITE = 6,
    SHORTEST_TEXT = 3,
    LEAST_SHARE = 3, /* one block in so many must have the value */
};

/* What each of the chosen blocks has at one offset; of size 0 if it has nothing of the kind. */
struct value {
    uint8_t size;
    bool is_cut;
    char bytes[SCAN_CONTENT_SIZE];
};

struct comparison {
    struct target *target;
    struct scan_result *result;
    uint32_t site, first_content;
    unsigned count;
    struct {
        size_t size;
        uint8_t bytes[MOST_BYTES];
    } blocks[MOST_BLOCKS];
    struct value values[MOST_BLOCKS];
};

static bool is_text(uint8_t byte)
{
    return (byte >= ' ' && byte < 0x7f) || byte == '\t' || byte == '\n' || byte == '\r';
}

/* Bytes beyond ASCII count once a text has begun, so that UTF-8 does not end it. */
static struct value text_at(const uint8_t *bytes, size_t size)
{
    struct value text = {0};
    for (; text.size < size && text.size < sizeof text.bytes &&
           (is_text(bytes[text.size]) || (text.size >= SHORTEST_TEXT && bytes[text.size] > 0x7f));
         text.size++)
        text.bytes[text.size] = (char)bytes[text.size];
    text.is_cut = text.size == sizeof text.bytes;
    return text.size < SHORTEST_TEXT || (!text.is_cut && text.size < size && bytes[text.size])
               ? (struct value){0}
               : text;
}

/* It is neither part of a text, nor more of a filling. */
static bool is_number(const uint8_t *bytes, size_t offset)
{
    const uint8_t *at = bytes + offset;
    return (!is_text(at[0]) || !is_text(at[1])) && (!offset || !is_text(at[-1])) &&
           (at[0] != at[1] || at[0] != at[2] || at[0] != at[3] || at[0] == UINT8_MAX);
}

static struct value value_at(struct comparison *comparison, unsigned index, size_t offset,
                             enum scan_content_kind kind)
{
    const uint8_t *bytes = comparison->blocks[index].bytes;
    const size_t size = comparison->blocks[index].size;
    struct value value = {0};
    uintptr_t word;
    memcpy(&word, bytes + (offset & -8UL), sizeof word);
    if (offset >= size)
        return value;
    if (target_mapping_at(comparison->target, word)) {
        uint8_t pointed[SCAN_CONTENT_SIZE];
        if (kind == SCAN_POINTED_TEXT && offset % 8 == 0 &&
            target_read(comparison->target, word, pointed, sizeof pointed))
            value = text_at(pointed, sizeof pointed);
    } else if (kind == SCAN_TEXT && (!offset || !is_text(bytes[offset - 1]))) {
        value = text_at(bytes + offset, size - offset);
    } else if (kind == SCAN_NUMBER && offset % 4 == 0 && is_number(bytes, offset)) {
        int32_t number;
        memcpy(&number, bytes + offset, sizeof number);
        emit_string(value.bytes, sizeof value.bytes, "%d", number);
        value.size = number ? (uint8_t)strlen(value.bytes) : 0;
    }
    return value;
}

static unsigned count_alike(const struct comparison *comparison, const struct value *wanted)
{
    unsigned count = 0;
    for (const struct value *value = comparison->values;
         value < comparison->values + comparison->count; value++)
        count += (wanted->is_cut ? value->size >= wanted->size : value->size == wanted->size) &&
                 memcmp(value->bytes, wanted->bytes, wanted->size) == 0;
    return count;
}

/* The commonest value, or the start of a text if that covers more bytes in all. */
static void compare(struct comparison *comparison, size_t offset, enum scan_content_kind kind)
{
    for (unsigned i = 0; i < comparison->count; i++)
        comparison->values[i] = value_at(comparison, i, offset, kind);
    const unsigned least = comparison->count / LEAST_SHARE + 1;
    struct value best = {0};
    unsigned most = 0;
    const unsigned shortest = kind == SCAN_NUMBER ? SCAN_CONTENT_SIZE : SHORTEST_TEXT;
    for (const struct value *whole = comparison->values;
         whole < comparison->values + comparison->count; whole++) {
        for (struct value value = *whole; value.size; value.size--, value.is_cut = true) {
            const unsigned count = count_alike(comparison, &value);
            if (count >= least && count * value.size > most * best.size) {
                best = value;
                most = count;
            }
            if (value.size <= shortest || count == comparison->count)
                break;
        }
    }
    struct scan_result *result = comparison->result;
    if (!most || result->content_count == SCAN_MOST_CONTENTS ||
        result->content_count - comparison->first_content == MOST_FOR_SITE)
        return;
    struct scan_content *content = &scan_record_contents(result)[result->content_count++];
    *content =
        (struct scan_content){comparison->site, (uint16_t)offset, (uint8_t)kind,
                              best.is_cut,      (uint32_t)most,   .compared = comparison->count};
    memcpy(content->text, best.bytes, best.size);
}

static void read_blocks(const struct summary *summary, const struct suspect *suspect,
                        struct comparison *comparison)
{
    const struct census *census = summary->census;
    const struct scan *scan = summary->samples->scan;
    const uint64_t all = census->strata[suspect->call_site][FATE_LOST].all.objects;
    uint64_t seen = 0;
    for (uint32_t id = 1; id <= scan->blocks.count && comparison->count < MOST_BLOCKS; id++) {
        if (census_call_site(census, id) != suspect->call_site ||
            summary_fate(summary, id) != FATE_LOST)
            continue;
        /* An even stride could keep time with a cycle of the program's. */
        const uint64_t stride = all / MOST_BLOCKS ?: 1, part = seen / stride;
        if (seen++ % stride != (part * 0x9e3779b97f4a7c15UL >> 32) % stride)
            continue;
        const uint64_t size = census_size(census, id);
        __auto_type block = &comparison->blocks[comparison->count];
        memset(block->bytes, 0, sizeof block->bytes);
        block->size = size < MOST_BYTES ? size : MOST_BYTES;
        comparison->count += target_read(scan->target, block_index_span(&scan->blocks, id).start,
                                         block->bytes, block->size);
    }
}

void site_contents_find(struct summary *summary, const struct suspects *suspects)
{
    struct target *target = summary->samples->scan->target;
    struct comparison *comparison = scratch_get(target->scratch, sizeof *comparison);
    for (unsigned i = 0;
         comparison && i < suspects->count && i < SCAN_MOST_CONTENTS / MOST_FOR_SITE &&
         suspects->items[i].fate == FATE_LOST;
         i++) {
        comparison->target = target;
        comparison->result = summary->result;
        comparison->site = summary->census->strata[suspects->items[i].call_site][FATE_LOST].site;
        comparison->first_content = summary->result->content_count;
        comparison->count = 0;
        read_blocks(summary, &suspects->items[i], comparison);
        /* Texts tell most, so they get the places first. */
        for (int kind = 0; kind < SCAN_CONTENT_KINDS; kind++)
            for (size_t offset = 0; offset < MOST_BYTES; offset++)
                compare(comparison, offset, kind);
    }
}
