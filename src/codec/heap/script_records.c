#include "codec/heap/script_records.h"

struct cursor script_records_stack_text(struct script_records *records, struct cursor addresses,
                                        struct cursor rest)
{
    static const char key[] = " python=";
    if (!records->location_of_id.count)
        return addresses;
    struct cursor site = cursor_until(&rest, '\n');
    site.at = memmem(site.at, cursor_size(site), key, strlen(key)) ?: site.end;
    struct cursor frames = cursor_word(&site);
    records->text.count = 0;
    vector_append(&records->text, addresses.at, cursor_size(addresses));
    vector_append(&records->text, frames.at, cursor_size(frames));
    return (struct cursor){records->text.items, records->text.items + records->text.count};
}

bool script_records_place(struct script_records *records, const struct profile *profile,
                          struct cursor value)
{
    size_t sample = profile->samples.count - 1;
    while (!cursor_done(value) && !profile->samples.items[sample].known_path) {
        uint64_t level, id;
        if (!cursor_unsigned(&value, &level) || !cursor_take_byte(&value, ':') ||
            !cursor_unsigned(&value, &id) || level > profile->samples.items[sample].depth)
            return false;
        const struct script_place *last =
            records->places.count ? &records->places.items[records->places.count - 1] : NULL;
        uint64_t location = map_get(&records->location_of_id, id);
        if (last && last->sample == sample && last->level > level)
            return false;
        /* Release 0.1.0 took a stray word with its top bit set for a script's frame. */
        if (location)
            vector_push(&records->places, {sample, level, location - 1});
        cursor_take_byte(&value, ',');
    }
    return true;
}

void script_records_finish(const struct script_records *records, struct profile *profile)
{
    const struct script_place *places = records->places.items;
    VECTOR(uint32_t) stack = {0};
    for (size_t next = 0; next < records->places.count;) {
        size_t index = places[next].sample, level = 0;
        struct sample *sample = &profile->samples.items[index];
        for (stack.count = 0; next < records->places.count && places[next].sample == index;
             next++) {
            for (; level < places[next].level; level++)
                vector_push(&stack, sample->stack[level]);
            vector_push(&stack, places[next].location);
        }
        for (; level < sample->depth; level++)
            vector_push(&stack, sample->stack[level]);
        profile_set_stack(profile, sample, stack.items, stack.count);
    }
    vector_free(&stack);
}

void script_records_free(struct script_records *records)
{
    map_free(&records->location_of_id);
    vector_free(&records->places);
    vector_free(&records->text);
}
