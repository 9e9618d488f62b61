#include "inspect/tally.h"

#include <time.h>

#include "inspect/identify.h"
#include "scan/contents.h"
#include "util/intern.h"
#include "util/text.h"

/* A path goes on past objects that each hold at least this many blocks. */
enum { LEAST_FAN_OUT = 16 };

struct node_facts {
    const char *path, *place;
    uint64_t blocks_below;
    uint32_t holder; /* The node whose path it is put down to. */
    bool is_passed;  /* Its children are holders of their own. */
};

struct tally {
    struct heap_view *view;
    const struct path_node *nodes;
    struct node_facts *facts;
    struct inspection *inspection;
    struct map types, holders;
};

static void add_amount(struct amount *amount, const struct path_node *node)
{
    amount->blocks += node->blocks;
    amount->bytes += node->bytes;
}

/* The holder is the container: the last step of a path before the blocks become many. */
static void find_holders(struct tally *tally, size_t count)
{
    for (size_t i = count; i-- > 1;) {
        tally->facts[i].blocks_below += tally->nodes[i].blocks;
        tally->facts[tally->nodes[i].parent].blocks_below += tally->facts[i].blocks_below;
    }
    tally->facts[0] = (struct node_facts){"", .is_passed = true};
    for (size_t i = 1; i < count; i++) {
        const struct path_node *node = &tally->nodes[i];
        struct node_facts *facts = &tally->facts[i];
        const struct node_facts *parent = &tally->facts[node->parent];
        if (!facts->blocks_below)
            continue;
        facts->path = path_tree_path(&tally->view->paths, i);
        facts->place = node->place ?: parent->place;
        facts->holder = parent->is_passed && node->label ? i : parent->holder;
        facts->is_passed =
            parent->is_passed &&
            (node->objects <= 1 || node->objects * LEAST_FAN_OUT <= facts->blocks_below);
    }
}

static bool is_lost(const struct path_node *node)
{
    return node->fate == PATH_LOST || node->fate == PATH_PROBABLY_LOST;
}

static void add_to_type(struct tally *tally, const struct path_node *node)
{
    struct inspection *inspection = tally->inspection;
    uint64_t *known = map_at(&tally->types, (uintptr_t)node->type->name);
    if (!*known) {
        vector_push(&inspection->types,
                    {node->type->name, .is_nameless = identify_is_nameless(node->type)});
        *known = inspection->types.count;
    }
    struct inspected_type *type = &inspection->types.items[*known - 1];
    add_amount(&type->all, node);
    add_amount(&inspection->in_use, node);
    if (node->is_guess)
        add_amount(&type->guessed, node);
    if (is_lost(node)) {
        add_amount(&type->lost, node);
        add_amount(&inspection->lost, node);
    }
    if (node->fate == PATH_PROBABLY_LOST)
        add_amount(&inspection->probably_lost, node);
    if (node->fate == PATH_UNJUDGED)
        add_amount(&inspection->unjudged, node);
}

/* Of a type that has lost blocks, only those are compared. */
static void add_contents(struct tally *tally)
{
    struct inspected_type *types = tally->inspection->types.items;
    const size_t count = tally->inspection->types.count;
    struct contents_sample *samples = memory_zeroed(count + 1, sizeof(*samples));
    for (size_t i = 0; i < count; i++)
        samples[i].all = types[i].lost.blocks ?: types[i].all.blocks;
    for (struct block_cursor cursor = {0}; block_index_next(&tally->view->scan->blocks, &cursor);) {
        const struct path_node *node = &tally->nodes[tally->view->nodes[cursor.id]];
        const uint64_t known = node->type ? map_get(&tally->types, (uintptr_t)node->type->name) : 0;
        struct span *block = known && (is_lost(node) || !types[known - 1].lost.blocks)
                                 ? contents_offer(&samples[known - 1])
                                 : NULL;
        if (block)
            *block = cursor.span;
    }
    struct contents *contents = memory_zeroed(1, sizeof(*contents));
    for (size_t i = 0; i < count; i++) {
        struct scan_content found[CONTENTS_MOST_FOUND];
        contents_read(contents, tally->view->scan->target, &samples[i]);
        for (unsigned j = contents_find(contents, found); j--;) {
            const struct content content = {
                types[i].contents, found[j].kind,         found[j].offset, found[j].blocks,
                found[j].compared, intern(found[j].text), found[j].is_cut};
            types[i].contents =
                arena_copy(&tally->inspection->profile.arena, &content, sizeof(content));
        }
    }
    free(contents);
    free(samples);
}

static int compare_parts(const void *left, const void *right)
{
    return COMPARE(((const struct inspected_part *)right)->amount.bytes,
                   ((const struct inspected_part *)left)->amount.bytes);
}

static void add_part(struct inspected_holder *holder, const char *path,
                     const struct path_node *node)
{
    struct inspected_part *part = holder->parts;
    while (part < holder->parts + holder->part_count &&
           (part->path != path || part->type != node->type->name))
        part++;
    if (part == holder->parts + holder->part_count) {
        if (holder->part_count < INSPECTED_PARTS)
            holder->part_count++;
        else if ((--part)->amount.bytes >= node->bytes)
            return;
        *part = (struct inspected_part){path, node->type->name, .is_guess = node->is_guess};
    }
    add_amount(&part->amount, node);
    qsort(holder->parts, holder->part_count, sizeof(*part), compare_parts);
}

static void add_to_holder(struct tally *tally, size_t index)
{
    const struct node_facts *facts = &tally->facts[tally->facts[index].holder];
    const char *path = path_tree_container(&tally->view->paths, tally->facts[index].holder);
    uint64_t *known = map_at(&tally->holders, map_hash((uintptr_t)path) + (uintptr_t)facts->place);
    if (!*known) {
        vector_push(&tally->inspection->holders, {path, .place = facts->place});
        *known = tally->inspection->holders.count;
    }
    struct inspected_holder *holder = &tally->inspection->holders.items[*known - 1];
    add_amount(&holder->amount, &tally->nodes[index]);
    add_part(holder, tally->facts[index].path, &tally->nodes[index]);
    const struct path_node *node = &tally->nodes[index];
    if (tally->nodes[node->sharer].blocks >= LEAST_FAN_OUT &&
        node->blocks > holder->shared_blocks) {
        holder->sharer = tally->nodes[path_tree_root_of(&tally->view->paths, node->sharer)].label;
        holder->shared_blocks = node->blocks;
    }
}

static uint32_t location_named(struct profile *profile, const char *name)
{
    return profile_add_location(profile, NO_MODULE, 0, &(struct frame){.function = name}, 1);
}

/* The innermost frame names both path and type, so that `top` and `diff` rank containers. */
static void add_sample(struct tally *tally, size_t index)
{
    struct profile *profile = &tally->inspection->profile;
    const struct path_node *node = &tally->nodes[index];
    VECTOR(uint32_t) stack = {0};
    vector_push(&stack, location_named(profile, intern_format("%s: %s", tally->facts[index].path,
                                                              node->type->name)));
    for (size_t at = index; at; at = tally->nodes[at].parent)
        if (tally->facts[at].path != tally->facts[tally->nodes[at].parent].path)
            vector_push(&stack, location_named(profile, tally->facts[at].path));
    struct sample *sample = profile_add_sample(profile, stack.items, stack.count);
    const int64_t values[] = {node->blocks, node->bytes, is_lost(node) ? node->blocks : 0,
                              is_lost(node) ? node->bytes : 0};
    memcpy(sample->values, values, sizeof(values));
    sample->exact = true;
    vector_free(&stack);
}

static void start_profile(struct profile *profile)
{
    profile_add_type(profile, "inuse_objects", "count");
    profile_add_type(profile, "inuse_space", "bytes");
    profile_add_type(profile, "lost_objects", "count");
    profile_add_type(profile, "lost_space", "bytes");
    profile->default_type = 1;
    profile->time = (double)time(NULL);
}

static int compare_types(const void *left, const void *right)
{
    const struct inspected_type *a = left, *b = right;
    return COMPARE(b->all.bytes, a->all.bytes) ?: strcmp(a->name, b->name);
}

static int compare_holders(const void *left, const void *right)
{
    const struct inspected_holder *a = left, *b = right;
    return COMPARE(b->amount.bytes, a->amount.bytes) ?: strcmp(a->path, b->path);
}

void tally_paths(struct heap_view *view, const struct inspection_options *options,
                 struct inspection *inspection)
{
    const size_t count = view->paths.nodes.count;
    struct tally tally = {view, view->paths.nodes.items,
                          memory_zeroed(count + 1, sizeof(*tally.facts)), .inspection = inspection};
    find_holders(&tally, count);
    start_profile(&inspection->profile);
    for (size_t i = 1; i < count; i++) {
        if (!tally.nodes[i].blocks)
            continue;
        add_to_type(&tally, &tally.nodes[i]);
        if (tally.nodes[i].fate == PATH_HELD || tally.nodes[i].fate == PATH_UNJUDGED)
            add_to_holder(&tally, i);
        if (options->wants_profile)
            add_sample(&tally, i);
    }
    for (size_t i = 0; i < inspection->holders.count; i++) {
        struct inspected_holder *holder = &inspection->holders.items[i];
        if (holder->shared_blocks * LEAST_FAN_OUT < holder->amount.blocks)
            holder->sharer = NULL;
    }
    if (options->wants_contents)
        add_contents(&tally);
    vector_sort(&inspection->types, compare_types);
    vector_sort(&inspection->holders, compare_holders);
    map_free(&tally.types);
    map_free(&tally.holders);
    free(tally.facts);
}
