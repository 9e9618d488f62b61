#include "codec/heap/lead_records.h"

#include <stddef.h>

#include "codec/heap/fields.h"

enum { MOST_FRAMES = 64 };

static const struct field lead_fields[] = {
    {"lead", "lost", FIELD_FLAG, offsetof(struct lead, is_lost)},
    {"lead", "seen", FIELD_COUNT, offsetof(struct lead, seen)},
    {"lead", "blocks", FIELD_COUNT, offsetof(struct lead, blocks)},
    {"lead", "offset", FIELD_COUNT, offsetof(struct lead, offset)},
    {"lead", "owner_size", FIELD_COUNT, offsetof(struct lead, owner_size)},
    {0},
};

static const struct field content_fields[] = {
    {"content", "offset", FIELD_COUNT, offsetof(struct content, offset)},
    {"content", "blocks", FIELD_COUNT, offsetof(struct content, blocks)},
    {"content", "of", FIELD_COUNT, offsetof(struct content, compared)},
    {"content", "cut", FIELD_FLAG, offsetof(struct content, is_cut)},
    {"content", "value", FIELD_TEXT, offsetof(struct content, value)},
    {0},
};

static bool parse_stack(struct profile *profile, struct cursor value, struct lead_stack *stack)
{
    uint32_t locations[MOST_FRAMES];
    for (stack->depth = 0; !cursor_done(value); stack->depth++) {
        uint64_t address;
        if (stack->depth == MOST_FRAMES ||
            !fields_parse_address(cursor_until(&value, ','), &address) || !address)
            return false;
        locations[stack->depth] = profile_add_location(profile, NO_MODULE, address - 1, NULL, 0);
    }
    stack->locations = arena_copy(&profile->arena, locations, stack->depth * sizeof(*locations));
    return true;
}

/* Or NULL. */
static struct reach *last_reach(const struct profile *profile)
{
    const struct site *site =
        profile->samples.count ? profile->samples.items[profile->samples.count - 1].site : NULL;
    return site ? site->reach : NULL;
}

struct error *lead_records_read_lead(struct profile *profile, const struct lines *lines,
                                     struct cursor line)
{
    struct reach *reach = last_reach(profile);
    if (!reach)
        return lines_error(lines, "a lead record needs a reach record above it");
    struct lead lead = {.kind = LEAD_KINDS, .next = reach->leads};
    TRY(fields_read(lines, cursor_of("lead"), line, lead_fields, &lead));
    for (struct cursor key, value; fields_next(&line, &key, &value);) {
        if (cursor_equals(key, "kind"))
            lead.kind = fields_find_name(value, lead_kind_names, LEAD_KINDS, LEAD_KINDS);
        else if ((cursor_equals(key, "stack") && !parse_stack(profile, value, &lead.stack)) ||
                 (cursor_equals(key, "owner") && !parse_stack(profile, value, &lead.owner)))
            return fields_bad_value(lines, key);
    }
    if (lead.kind < LEAD_KINDS && lead.stack.depth)
        reach->leads = arena_copy(&profile->arena, &lead, sizeof(lead));
    return NULL;
}

struct error *lead_records_read_content(struct profile *profile, const struct lines *lines,
                                        struct cursor line)
{
    struct reach *reach = last_reach(profile);
    if (!reach)
        return lines_error(lines, "a content record needs a reach record above it");
    struct content content = {.kind = CONTENT_KINDS, .next = reach->contents};
    TRY(fields_read(lines, cursor_of("content"), line, content_fields, &content));
    for (struct cursor key, value; fields_next(&line, &key, &value);)
        if (cursor_equals(key, "kind"))
            content.kind =
                fields_find_name(value, content_kind_names, CONTENT_KINDS, CONTENT_KINDS);
    if (content.kind < CONTENT_KINDS && content.value && content.blocks <= content.compared &&
        content.blocks)
        reach->contents = arena_copy(&profile->arena, &content, sizeof(content));
    return NULL;
}
