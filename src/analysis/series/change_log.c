#include "analysis/series/change_log.h"

/* A change is a list of numbers of 7 bits a byte: the points since the last change, a bit for each
 * field that changed, and the step of each of those, with its sign in the lowest bit. */
enum { MOST_NUMBER_BYTES = 10 };

static uint8_t *put_number(uint8_t *at, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *at++ = number | 0x80;
    *at++ = number;
    return at;
}

static uint64_t take_number(const uint8_t **at)
{
    uint64_t number = 0;
    for (int shift = 0;; shift += 7) {
        uint8_t byte = *(*at)++;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
}

void change_log_add(struct change_log *log, uint32_t point, int64_t *before, const int64_t *now,
                    size_t field_count)
{
    uint32_t changed = 0;
    for (size_t field = 0; field < field_count; field++)
        changed |= (uint32_t)(now[field] != before[field]) << field;
    if (!changed)
        return;
    size_t most = log->bytes.count + (size_t)(2 + __builtin_popcount(changed)) * MOST_NUMBER_BYTES;
    log->bytes.items = vector_grow(log->bytes.items, &log->bytes.capacity, most, 1);
    uint8_t *at = log->bytes.items + log->bytes.count;
    at = put_number(put_number(at, point - log->point), changed);
    for (; changed; changed &= changed - 1) {
        int field = __builtin_ctz(changed);
        int64_t step = now[field] - before[field];
        at = put_number(at, (uint64_t)step << 1 ^ (uint64_t)(step >> 63));
        before[field] = now[field];
    }
    log->bytes.count = at - log->bytes.items;
    log->point = point;
    log->count++;
}

struct change_reader change_log_read(const struct change_log *log)
{
    struct change_reader reader = {.at = log->bytes.items, .next = SIZE_MAX};
    if (log->count) {
        reader.end = reader.at + log->bytes.count;
        reader.next = take_number(&reader.at);
    }
    return reader;
}

void change_log_advance(struct change_reader *reader, size_t point)
{
    while (reader->next <= point) {
        for (uint32_t changed = take_number(&reader->at); changed; changed &= changed - 1) {
            uint64_t step = take_number(&reader->at);
            reader->values[__builtin_ctz(changed)] += (int64_t)(step >> 1 ^ -(step & 1));
        }
        reader->next =
            reader->at < reader->end ? reader->next + take_number(&reader->at) : SIZE_MAX;
    }
}
