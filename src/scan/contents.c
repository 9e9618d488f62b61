#include "scan/contents.h"

#include "common/emit.h"

#include <string.h>

enum {
    SHORTEST_TEXT = 3,
    LEAST_SHARE = 3, /* one block in so many must have the value */
};

struct span *contents_offer(struct contents_sample *sample)
{
    /* An even stride could keep time with a cycle of the program's. */
    const uint64_t stride = sample->all / CONTENTS_MOST_BLOCKS ?: 1, index = sample->offered++;
    const bool is_wanted = index % stride == (index / stride * 0x9e3779b97f4a7c15UL >> 32) % stride;
    return is_wanted && sample->count < CONTENTS_MOST_BLOCKS ? &sample->blocks[sample->count++]
                                                             : NULL;
}

void contents_read(struct contents *contents, struct target *target,
                   const struct contents_sample *sample)
{
    contents->target = target;
    contents->count = 0;
    for (unsigned i = 0; i < sample->count; i++) {
        const size_t size = span_size(sample->blocks[i]);
        __auto_type block = &contents->blocks[contents->count];
        memset(block->bytes, 0, sizeof block->bytes);
        block->size = size < CONTENTS_MOST_BYTES ? size : CONTENTS_MOST_BYTES;
        contents->count += target_read(target, sample->blocks[i].start, block->bytes, block->size);
    }
}

static bool is_text(uint8_t byte)
{
    return (byte >= ' ' && byte < 0x7f) || byte == '\t' || byte == '\n' || byte == '\r';
}

/* Bytes beyond ASCII count once a text has begun, so that UTF-8 does not end it. */
static struct contents_value text_at(const uint8_t *bytes, size_t size)
{
    struct contents_value text = {0};
    for (; text.size < size && text.size < sizeof text.bytes &&
           (is_text(bytes[text.size]) || (text.size >= SHORTEST_TEXT && bytes[text.size] > 0x7f));
         text.size++)
        text.bytes[text.size] = (char)bytes[text.size];
    text.is_cut = text.size == sizeof text.bytes;
    return text.size < SHORTEST_TEXT || (!text.is_cut && text.size < size && bytes[text.size])
               ? (struct contents_value){0}
               : text;
}

/* It is neither part of a text, nor more of a filling. */
static bool is_number(const uint8_t *bytes, size_t offset)
{
    const uint8_t *at = bytes + offset;
    return (!is_text(at[0]) || !is_text(at[1])) && (!offset || !is_text(at[-1])) &&
           (at[0] != at[1] || at[0] != at[2] || at[0] != at[3] || at[0] == UINT8_MAX);
}

static struct contents_value value_at(struct contents *contents, unsigned index, size_t offset,
                                      enum scan_content_kind kind)
{
    const uint8_t *bytes = contents->blocks[index].bytes;
    const size_t size = contents->blocks[index].size;
    struct contents_value value = {0};
    uintptr_t word;
    memcpy(&word, bytes + (offset & -8UL), sizeof word);
    if (offset >= size)
        return value;
    if (target_mapping_at(contents->target, word)) {
        uint8_t pointed[SCAN_CONTENT_SIZE];
        if (kind == SCAN_POINTED_TEXT && offset % 8 == 0 &&
            target_read(contents->target, word, pointed, sizeof pointed))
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

static unsigned count_alike(const struct contents *contents, const struct contents_value *wanted)
{
    unsigned count = 0;
    for (const struct contents_value *value = contents->values;
         value < contents->values + contents->count; value++)
        count += (wanted->is_cut ? value->size >= wanted->size : value->size == wanted->size) &&
                 memcmp(value->bytes, wanted->bytes, wanted->size) == 0;
    return count;
}

/* The commonest value, or the start of a text if that covers more bytes in all. Blocks that are
 * texts with nothing in common give one example. */
static bool compare(struct contents *contents, size_t offset, enum scan_content_kind kind,
                    struct scan_content *content)
{
    const unsigned least = contents->count / LEAST_SHARE + 1;
    unsigned having = 0, most = 0;
    struct contents_value best = {0}, example = {0};
    for (unsigned i = 0; i < contents->count; i++) {
        contents->values[i] = value_at(contents, i, offset, kind);
        having += contents->values[i].size != 0;
        example = example.size ? example : contents->values[i];
    }
    if (having < least)
        return false;
    const unsigned shortest = kind == SCAN_NUMBER ? SCAN_CONTENT_SIZE : SHORTEST_TEXT;
    for (const struct contents_value *whole = contents->values;
         whole < contents->values + contents->count; whole++) {
        for (struct contents_value value = *whole; value.size; value.size--, value.is_cut = true) {
            const unsigned count = count_alike(contents, &value);
            if (count >= least && count * value.size > most * best.size) {
                best = value;
                most = count;
            }
            if (value.size <= shortest || count == contents->count)
                break;
        }
    }
    if (!most && kind == SCAN_TEXT && !offset) {
        best = example;
        most = count_alike(contents, &example);
    }
    *content = (struct scan_content){0,    (uint16_t)offset,           (uint8_t)kind, best.is_cut,
                                     most, .compared = contents->count};
    memcpy(content->text, best.bytes, best.size);
    return most;
}

unsigned contents_find(struct contents *contents, struct scan_content found[CONTENTS_MOST_FOUND])
{
    unsigned count = 0;
    /* Texts tell most, so they get the places first. */
    for (int kind = 0; kind < SCAN_CONTENT_KINDS; kind++)
        for (size_t offset = 0; offset < CONTENTS_MOST_BYTES && count < CONTENTS_MOST_FOUND;
             offset++)
            count += compare(contents, offset, kind, &found[count]);
    return count;
}
