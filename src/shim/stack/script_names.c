#include "shim/stack/script_names.h"

#include "shim/base/key_index.h"
#include "shim/base/os.h"
#include "shim/base/tuning.h"

enum { BUCKET_BITS = 14, CHUNK_SIZE = 64 << 10, MOST_CHUNKS = 512, MOST_SPINS = 2000 };

struct entry {
    uint64_t key;
    uint32_t next; /* in its bucket */
    union {
        struct record_script_frame frame;
        const char *text;
    };
};

/* Chained and of a fixed size, so that it can be searched while it grows. */
struct table {
    const struct pool *entries;
    uint32_t *buckets;
};

POOL_DEFINE(frame_entries, struct entry, 10, 1U << 19);
POOL_DEFINE(text_entries, struct entry, 10, 1U << 19);
static uint32_t frame_buckets[1 << BUCKET_BITS], text_buckets[1 << BUCKET_BITS];
static const struct table FRAMES = {&frame_entries, frame_buckets};
static const struct table TEXTS = {&text_entries, text_buckets};

static struct chunk {
    size_t used, number;
    char bytes[];
} * chunk;

/* The pid while a thread is adding, or 0. A forked child has another pid, so it finds this lock
 * free. */
static int adder;

static const struct entry *entry_at(const struct table *table, uint32_t id)
{
    return pool_at(table->entries, id);
}

static uint32_t find(const struct table *table, uint64_t key)
{
    uint32_t id = __atomic_load_n(&table->buckets[key >> (64 - BUCKET_BITS)], __ATOMIC_ACQUIRE);
    while (id && entry_at(table, id)->key != key)
        id = entry_at(table, id)->next;
    return id;
}

static uint32_t add(const struct table *table, struct entry entry)
{
    uint32_t *bucket = &table->buckets[entry.key >> (64 - BUCKET_BITS)];
    struct entry *place = pool_prepare(table->entries);
    if (!place)
        return 0;
    entry.next = *bucket;
    *place = entry;
    uint32_t id = pool_commit(table->entries);
    __atomic_store_n(bucket, id, __ATOMIC_RELEASE);
    return id;
}

static uint64_t key_of(const struct script_names_text *text)
{
    return key_mix_bytes(text->width << 32, text->characters, text->length * text->width);
}

/* Python keeps each byte of a path that is not UTF-8 as a lone surrogate. */
static char *encode(char *out, uint32_t character)
{
    enum { FIRST_ESCAPE = 0xdc80, LAST_ESCAPE = 0xdcff, REPLACEMENT = 0xfffd };
    if ((character && character < 0x80) ||
        (character >= FIRST_ESCAPE && character <= LAST_ESCAPE)) {
        *out = (char)character;
        return out + 1;
    }
    if (!character || (character >= 0xd800 && character < 0xe000) || character > 0x10ffff)
        character = REPLACEMENT;
    unsigned following = 1 + (character >= 0x800) + (character >= 0x10000);
    *out++ = (char)(0xff80U >> following | character >> 6 * following);
    while (following--)
        *out++ = (char)(0x80 | (character >> 6 * following & 63));
    return out;
}

static bool make_room(void)
{
    if (chunk && CHUNK_SIZE - sizeof *chunk - chunk->used >= RECORD_SCRIPT_TEXT_SIZE)
        return true;
    size_t number = chunk ? chunk->number + 1 : 0;
    struct chunk *fresh = number < MOST_CHUNKS ? os_map(CHUNK_SIZE) : NULL;
    if (fresh) {
        fresh->number = number;
        __atomic_store_n(&chunk, fresh, __ATOMIC_RELEASE);
    }
    return fresh;
}

static uint32_t add_text(const struct script_names_text *text)
{
    enum { LONGEST_CHARACTER = 4 };
    uint64_t key = key_of(text);
    uint32_t id = find(&TEXTS, key);
    if (id || !make_room())
        return id;
    char *start = chunk->bytes + chunk->used, *out = start;
    for (size_t i = 0;
         i < text->length && out - start < RECORD_SCRIPT_TEXT_SIZE - LONGEST_CHARACTER; i++)
        out = encode(out, text->width == 1   ? ((const uint8_t *)text->characters)[i]
                          : text->width == 2 ? ((const uint16_t *)text->characters)[i]
                                             : ((const uint32_t *)text->characters)[i]);
    *out++ = '\0';
    chunk->used += (size_t)(out - start);
    return add(&TEXTS, (struct entry){key, .text = start});
}

/* Another thread is done within microseconds, unless it is the one that a signal has interrupted.
 */
static bool begin_adding(void)
{
    int self = os_pid();
    for (int spins = 0; spins < MOST_SPINS; spins++)
        if (__atomic_exchange_n(&adder, self, __ATOMIC_ACQUIRE) != self)
            return true;
    return false;
}

static RARE uint32_t add_frame(uint64_t key, const struct script_names_text *function,
                               const struct script_names_text *file, uint32_t line)
{
    if (!begin_adding())
        return 0;
    uint32_t id = 0;
    struct record_script_frame frame = {add_text(function), add_text(file), line};
    if (frame.function && frame.file)
        id = find(&FRAMES, key) ?: add(&FRAMES, (struct entry){key, .frame = frame});
    __atomic_store_n(&adder, 0, __ATOMIC_RELEASE);
    return id;
}

uint32_t script_names_add_frame(const struct script_names_text *function,
                                const struct script_names_text *file, uint32_t line)
{
    uint64_t key = key_mix(key_mix(key_of(function), line), key_of(file));
    return find(&FRAMES, key) ?: add_frame(key, function, file, line);
}

uint32_t script_names_frame_count(void)
{
    return pool_count(&frame_entries);
}

const struct record_script_frame *script_names_frame(uint32_t id)
{
    return &entry_at(&FRAMES, id)->frame;
}

uint32_t script_names_text_count(void)
{
    return pool_count(&text_entries);
}

const char *script_names_text(uint32_t id)
{
    return entry_at(&TEXTS, id)->text;
}
