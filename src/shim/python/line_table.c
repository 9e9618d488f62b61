#include "shim/python/line_table.h"

#include "shim/base/key_index.h"
#include "shim/base/tuning.h"

enum { ANSWER_BITS = 10, LOOKAHEAD = 6 /* the most that a search reads past where it stops */ };

/* Searching a table costs twenty times as much as hashing it, so answers are remembered. Python
 * reuses addresses, so `key` covers the bytes that the search read. It covers the answer too, which
 * spares a lock: one that is half written does not match. */
static struct answer {
    uint64_t key;
    uint32_t line, bytes_read;
} answers[1 << ANSWER_BITS];

/* Pairs of steps, in position and in line, to where each line starts. */
static int find_in_3_9(struct line_table *table, int64_t position)
{
    int line = table->first_line;
    for (; table->end - table->at >= 2 && (position -= table->at[0]) >= 0; table->at += 2)
        line += (int8_t)table->at[1];
    return line;
}

/* Pairs of a range's length and the step to its line. */
static int find_in_3_10(struct line_table *table, int64_t position)
{
    enum { NO_LINE = -128 };
    for (int line = table->first_line; table->end - table->at >= 2; table->at += 2) {
        int step = (int)(int8_t)table->at[1];
        line += step == NO_LINE ? 0 : step;
        if ((position -= table->at[0]) < 0)
            return step == NO_LINE ? 0 : line;
    }
    return 0;
}

/* Six bits a byte, the lowest first; the very lowest is the sign. */
static int64_t read_signed(const uint8_t *at, const uint8_t *end)
{
    uint64_t bits = 0;
    for (unsigned shift = 0; at < end && shift < 36; shift += 6) {
        bits |= (uint64_t)(*at & 63) << shift;
        if (!(*at++ & 64))
            break;
    }
    return bits & 1 ? -(int64_t)(bits >> 1) : (int64_t)(bits >> 1);
}

/* Only an entry's first byte has the top bit set. The rest of that byte is a form and a count of
 * code units. */
static int find_in_3_11(struct line_table *table, int64_t position)
{
    enum { SAME_LINE = 10, NO_COLUMNS = 13, NO_LINE = 15 };
    int64_t line = table->first_line;
    while (table->at < table->end) {
        uint8_t head = *table->at++;
        if (head < 128)
            continue;
        int form = head >> 3 & 15;
        if (form > SAME_LINE && form != NO_LINE)
            line += form < NO_COLUMNS ? form - SAME_LINE : read_signed(table->at, table->end);
        if ((position -= 2L * ((head & 7) + 1)) < 0)
            return form == NO_LINE ? 0 : (int)line;
    }
    return 0;
}

static uint64_t key_of(const struct line_table *table, uint64_t question, struct answer answer)
{
    uint64_t key = key_mix(question, (uint64_t)table->first_line << 32 | answer.line);
    return key_mix_bytes(key, table->at, answer.bytes_read);
}

static __attribute__((noinline)) struct answer search(struct line_table table, unsigned minor,
                                                      int64_t position)
{
    const uint8_t *start = table.at;
    int line = position < 0  ? table.first_line
               : minor >= 11 ? find_in_3_11(&table, position)
               : minor == 10 ? find_in_3_10(&table, position)
                             : find_in_3_9(&table, position);
    const uint8_t *end = table.end - table.at > LOOKAHEAD ? table.at + LOOKAHEAD : table.end;
    return (struct answer){0, line > 0 ? (uint32_t)line : 0, (uint32_t)(end - start)};
}

uint32_t line_table_find(struct line_table table, unsigned minor, int64_t position)
{
    size_t size = (size_t)(table.end - table.at);
    uint64_t question = key_mix(key_mix((uintptr_t)table.at, size << 32), (uint64_t)position);
    struct answer *slot = &answers[question >> (64 - ANSWER_BITS)];
    struct answer answer = {__atomic_load_n(&slot->key, __ATOMIC_RELAXED),
                            __atomic_load_n(&slot->line, __ATOMIC_RELAXED),
                            __atomic_load_n(&slot->bytes_read, __ATOMIC_RELAXED)};
    if (LIKELY(answer.bytes_read <= size && answer.key == key_of(&table, question, answer)))
        return answer.line;
    answer = search(table, minor, position);
    __atomic_store_n(&slot->key, key_of(&table, question, answer), __ATOMIC_RELAXED);
    __atomic_store_n(&slot->line, answer.line, __ATOMIC_RELAXED);
    __atomic_store_n(&slot->bytes_read, answer.bytes_read, __ATOMIC_RELAXED);
    return answer.line;
}
