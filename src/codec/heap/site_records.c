#include "codec/heap/site_records.h"

#include <inttypes.h>
#include <stddef.h>

#include "codec/heap/fields.h"
#include "util/intern.h"

enum { MOST_GROUP_NUMBERS = 192 };
#define MOST_MAPPED (INT64_C(1) << 60)

static const struct field reach_fields[] = {
    {"reach", "scanned", FIELD_COUNT, offsetof(struct reach, scanned_bytes)},
    {"reach", "indirect", FIELD_COUNT, offsetof(struct reach, indirect_bytes)},
    {"reach", "count_size", FIELD_COUNT, offsetof(struct reach, count_size)},
    {"reach", "late", FIELD_COUNT, offsetof(struct reach, late_bytes)},
    {"reach", "resident", FIELD_COUNT, offsetof(struct reach, resident_bytes)},
    {"reach", "pinned", FIELD_COUNT, offsetof(struct reach, pinned_bytes)},
    {"reach", "probably_objects", FIELD_COUNT, offsetof(struct reach, probably_objects)},
    {"reach", "probably", FIELD_COUNT, offsetof(struct reach, probably_bytes)},
    {"reach", "hides_pointers", FIELD_FLAG, offsetof(struct reach, hides_pointers)},
    {"reach", "withdrawn", FIELD_COUNT, offsetof(struct reach, withdrawn_bytes)},
    {"reach", "depth", FIELD_COUNT, offsetof(struct reach, depth)},
    {"reach", "name", FIELD_TEXT, offsetof(struct reach, holder.name)},
    {"reach", "address", FIELD_ADDRESS, offsetof(struct reach, holder.address)},
    {"reach", "type", FIELD_TEXT, offsetof(struct reach, type.name)},
    {"reach", "guess", FIELD_FLAG, offsetof(struct reach, type.is_guess)},
    {"reach", "path", FIELD_TEXT, offsetof(struct reach, holder.path.text)},
    {"reach", "variable", FIELD_TEXT, offsetof(struct reach, holder.path.variable)},
    {"reach", "place", FIELD_TEXT, offsetof(struct reach, holder.path.place)},
    {0},
};

static bool parse_list(struct cursor value, size_t most, struct arena *arena, const int64_t **list,
                       uint32_t *count)
{
    int64_t numbers[SNAPSHOT_BIRTH_BUCKETS];
    for (*count = 0; !cursor_done(value); ++*count)
        if (*count == most || !fields_parse_count(cursor_until(&value, ','), &numbers[*count]))
            return false;
    *list = arena_copy(arena, numbers, *count * sizeof(*numbers));
    return true;
}

static bool parse_unloaded(struct site_records *records, const struct profile *profile,
                           struct cursor value, uint32_t depth)
{
    while (!cursor_done(value)) {
        struct unloaded_frame frame = {.sample = profile->samples.count - 1};
        if (!cursor_unsigned(&value, &frame.level) || !cursor_take_byte(&value, ':') ||
            !cursor_unsigned(&value, &frame.module_id) || frame.level >= depth)
            return false;
        vector_push(&records->unloaded, frame);
        cursor_take_byte(&value, ',');
    }
    return true;
}

/* The row of an abridged snapshot that sums others has no stack, so it gets a name instead. */
static bool parse_summed_rows(struct profile *profile, struct sample *sample, struct cursor value)
{
    const struct frame frame = {.function = intern("[small call paths, summed]")};
    const uint32_t location = profile_add_location(profile, NO_MODULE, 0, &frame, 1);
    sample->stack = arena_copy(&profile->arena, &location, sizeof(location));
    sample->depth = 1;
    sample->stack_number = sample->known_path = 0;
    profile->is_abridged = true;
    return fields_parse_count(value, &sample->site->summed_rows);
}

static bool parse_site_field(struct site_records *records, struct profile *profile,
                             struct sample *sample, struct cursor key, struct cursor value)
{
    static const int row_order[] = {HEAP_INUSE_OBJECTS, HEAP_INUSE_SPACE, HEAP_ALLOC_OBJECTS,
                                    HEAP_ALLOC_SPACE};
    struct site *site = sample->site;
    struct arena *arena = &profile->arena;
    if (cursor_equals(key, "id"))
        return fields_parse_count(value, &site->id);
    if (cursor_equals(key, "rows"))
        return parse_summed_rows(profile, sample, value);
    if (cursor_equals(key, "peak"))
        return fields_parse_count(cursor_until(&value, ','), &sample->values[HEAP_PEAK_SPACE]) &&
               fields_parse_variance(cursor_until(&value, ','),
                                     &sample->variances[HEAP_PEAK_SPACE]);
    if (cursor_equals(key, "sizes"))
        return fields_parse_count(cursor_until(&value, ','), &site->smallest) &&
               (cursor_done(value) || fields_parse_count(value, &site->largest));
    if (cursor_equals(key, "births"))
        return parse_list(value, SNAPSHOT_BIRTH_BUCKETS, arena, &site->births, &site->birth_count);
    if (cursor_equals(key, "lifetimes"))
        return parse_list(value, SNAPSHOT_LIFETIME_BUCKETS, arena, &site->lifetimes,
                          &site->lifetime_count);
    if (cursor_equals(key, "unloaded"))
        return parse_unloaded(records, profile, value, sample->depth);
    if (cursor_equals(key, "python"))
        return script_records_place(&records->scripts, profile, value);
    if (cursor_equals(key, "variance")) {
        for (size_t i = 0; i < COUNT_OF(row_order); i++)
            if (!fields_parse_variance(cursor_until(&value, ','), &sample->variances[row_order[i]]))
                return false;
    } else if (cursor_equals(key, "aside")) {
        for (size_t i = 0; i < COUNT_OF(row_order); i++)
            if (!fields_parse_count(cursor_until(&value, ','), &site->aside[row_order[i]]) ||
                site->aside[row_order[i]] > MOST_MAPPED)
                return false;
    } else if (cursor_equals(key, "unsampled")) {
        site->is_unsampled = cursor_equals(value, "1");
    } else if (cursor_equals(key, "thread")) {
        sample->thread = fields_decode_text(value);
    } else if (cursor_equals(key, "kind")) {
        sample->kind = fields_find_name(value, profile_kind_names, KIND_COUNT, KIND_MALLOC);
    } else if (cursor_equals(key, "cut")) {
        sample->cut = fields_find_name(value, profile_cut_names, CUT_COUNT, CUT_UNWIND);
    }
    return true;
}

static void give_site(struct profile *profile, struct sample *sample)
{
    if (!sample->site)
        sample->site = arena_allocate(&profile->arena, sizeof(*sample->site));
}

struct error *site_records_read_site(struct site_records *records, struct profile *profile,
                                     const struct lines *lines, struct cursor line)
{
    if (!profile->samples.count)
        return lines_error(lines, "a site record has no row above it");
    struct sample *sample = &profile->samples.items[profile->samples.count - 1];
    give_site(profile, sample);
    for (struct cursor key, value; fields_next(&line, &key, &value);)
        if (!parse_site_field(records, profile, sample, key, value))
            return fields_bad_value(lines, key);
    return NULL;
}

/* Reads a list of groups such as "1:48,2:16" into structures that are `width` counts each. */
static const void *parse_groups(struct cursor value, size_t width, struct arena *arena,
                                uint32_t *count)
{
    int64_t numbers[MOST_GROUP_NUMBERS];
    size_t used = 0;
    for (*count = 0; !cursor_done(value); ++*count) {
        struct cursor group = cursor_until(&value, ',');
        for (size_t i = 0; i < width; i++)
            if (used == COUNT_OF(numbers) ||
                !fields_parse_count(cursor_until(&group, ':'), &numbers[used++]))
                return NULL;
    }
    return used ? arena_copy(arena, numbers, used * sizeof(*numbers)) : NULL;
}

static bool parse_reach_field(struct site_records *records, struct profile *profile,
                              struct sample *sample, struct cursor key, struct cursor value)
{
    struct reach *reach = sample->site->reach;
    struct arena *arena = &profile->arena;
    if (cursor_equals(key, "lost"))
        return fields_parse_count(cursor_until(&value, ','), &sample->values[HEAP_LOST_OBJECTS]) &&
               fields_parse_count(cursor_until(&value, ','), &sample->values[HEAP_LOST_SPACE]) &&
               fields_parse_variance(cursor_until(&value, ','),
                                     &sample->variances[HEAP_LOST_OBJECTS]) &&
               fields_parse_variance(cursor_until(&value, ','),
                                     &sample->variances[HEAP_LOST_SPACE]);
    if (cursor_equals(key, "sampled"))
        return (reach->is_counted = fields_parse_count(value, &reach->sampled_lost_bytes));
    if (cursor_equals(key, "held_basis") || cursor_equals(key, "lost_basis")) {
        struct lead_basis *basis = &reach->basis[cursor_equals(key, "lost_basis")];
        return fields_parse_count(cursor_until(&value, ':'), &basis->freed) &&
               fields_parse_count(cursor_until(&value, ':'), &basis->left) &&
               fields_parse_count(value, &basis->tops);
    }
    if (cursor_equals(key, "chain"))
        return (reach->holder.chain = parse_groups(value, 3, arena, &reach->holder.link_count));
    if (cursor_equals(key, "owners"))
        return (reach->owners = parse_groups(value, 2, arena, &reach->owner_count));
    if (cursor_equals(key, "module")) {
        int64_t id;
        uint64_t known = fields_parse_count(value, &id) ? map_get(&records->module_of_id, id) : 0;
        reach->holder.module = known - 1;
        return known;
    }
    if (cursor_equals(key, "path_root"))
        reach->holder.path.kind =
            fields_find_name(value, profile_root_names, ROOT_COUNT, ROOT_MAPPING);
    if (cursor_equals(key, "root"))
        reach->holder.kind = fields_find_name(value, profile_root_names, ROOT_COUNT, ROOT_MAPPING);
    return true;
}

struct error *site_records_read_reach(struct site_records *records, struct profile *profile,
                                      const struct lines *lines, struct cursor line)
{
    if (!profile->samples.count || !profile->snapshot.scan.cause)
        return lines_error(lines, "a reach record needs a scan and a row above it");
    struct sample *sample = &profile->samples.items[profile->samples.count - 1];
    give_site(profile, sample);
    sample->site->reach = arena_copy(&profile->arena, &(struct reach){.holder.module = NO_MODULE},
                                     sizeof(struct reach));
    TRY(fields_read(lines, cursor_of("reach"), line, reach_fields, sample->site->reach));
    for (struct cursor key, value; fields_next(&line, &key, &value);)
        if (!parse_reach_field(records, profile, sample, key, value))
            return fields_bad_value(lines, key);
    if (!sample->site->reach->is_counted)
        sample->site->reach->sampled_lost_bytes = sample->values[HEAP_LOST_SPACE];
    return NULL;
}

/* A snapshot may be younger than its scan. If the site's old bytes are now under half of those that
 * were called lost, the program has freed the rest, and no later scan may come to say so. A few may
 * only have been in registers. */
static void withdraw_if_freed(struct snapshot *snapshot, struct sample *sample)
{
    struct site *site = sample->site;
    struct scan_summary *scan = &snapshot->scan;
    double lost = (double)site->reach->sampled_lost_bytes, old = 0, live = 0;
    for (uint32_t i = 0; i < site->birth_count; i++) {
        live += (double)site->births[i];
        old += i * snapshot->birth_width <= scan->elapsed + scan->duration ? (double)site->births[i]
                                                                           : 0;
    }
    if (2 * old >= lost || live != (double)sample->values[HEAP_INUSE_SPACE] ||
        lost > (double)sample->values[HEAP_ALLOC_SPACE])
        return;
    site->reach->hides_pointers = true;
    site->reach->withdrawn_bytes = sample->values[HEAP_LOST_SPACE];
    site->reach->sampled_lost_bytes = 0;
    site->reach->indirect_bytes = site->reach->late_bytes = site->reach->owner_count = 0;
    sample->values[HEAP_LOST_SPACE] = sample->values[HEAP_LOST_OBJECTS] = 0;
    sample->variances[HEAP_LOST_SPACE] = sample->variances[HEAP_LOST_OBJECTS] = 0;
}

/* The scan's totals cover unsampled blocks too, so they shrink by the same share as the sites' sum.
 */
static void withdraw_freed_losses(struct profile *profile)
{
    struct scan_summary *scan = &profile->snapshot.scan;
    double before = 0, after = 0;
    for (size_t i = 0; i < profile->samples.count; i++) {
        struct sample *sample = &profile->samples.items[i];
        if (!sample->site->reach)
            continue;
        before += (double)sample->values[HEAP_LOST_SPACE];
        withdraw_if_freed(&profile->snapshot, sample);
        after += (double)sample->values[HEAP_LOST_SPACE];
    }
    if (after == before)
        return;
    int64_t bytes = (int64_t)((double)scan->lost_bytes * after / before);
    scan->withdrawn_bytes = scan->withdrawn_bytes ?: scan->lost_bytes - bytes;
    scan->lost_bytes = bytes;
    scan->lost_blocks = (int64_t)((double)scan->lost_blocks * after / before);
    scan->sampled_lost_bytes = (int64_t)((double)scan->sampled_lost_bytes * after / before);
}

struct error *site_records_finish(struct site_records *records, struct profile *profile,
                                  const struct lines *lines)
{
    for (size_t i = 0; i < profile->samples.count; i++) {
        struct sample *sample = &profile->samples.items[i];
        sample->exact = profile->snapshot.sampling.exact || sample->kind == KIND_MMAP ||
                        sample->kind == KIND_THREAD;
        give_site(profile, sample);
    }
    withdraw_freed_losses(profile);
    for (size_t i = 0; i < records->unloaded.count; i++) {
        const struct unloaded_frame *frame = &records->unloaded.items[i];
        uint64_t module = map_get(&records->module_of_id, frame->module_id);
        if (!module)
            return error_new("%s: a site names module %" PRIu64 ", which the file does not list",
                             lines->name, frame->module_id);
        /* No other sample shares a row's stack yet. */
        uint32_t *location = (uint32_t *)&profile->samples.items[frame->sample].stack[frame->level];
        uint64_t address = profile->locations.items[*location].address;
        *location = profile_add_location(profile, module - 1, address, NULL, 0);
    }
    script_records_finish(&records->scripts, profile);
    return NULL;
}

void site_records_free(struct site_records *records)
{
    map_free(&records->module_of_id);
    vector_free(&records->unloaded);
    script_records_free(&records->scripts);
}
