#include "inspect/profiled/site_names.h"

#include <stdio.h>

#include "inspect/holding.h"
#include "scan/ancestry.h"
#include "util/intern.h"

/* A site has weight with this share of the bytes, and is named again once it has grown so much. */
enum { WEIGHTY_SHARE = 100, GROWTH = 4 };
/* How many of a site's samples a large heap's walk goes out of its way for. */
enum { SOUGHT_SAMPLES = 32 };

/* Bytes of one site's samples for one answer. */
struct vote {
    uint64_t bytes, guessed_bytes;
    uint32_t node;
};

struct ballot {
    uint64_t samples, seen, typed_bytes;
    uint64_t sought, reached; /* Of its held samples. */
    struct vote type, root;
    uint32_t path; /* A node; 0 until one has a majority. */
};

struct naming {
    struct profiled_scan *job;
    struct heap_view view;
    struct walk walk;
    struct scan_name *names;
    struct ballot *ballots; /* One for each of those. */
    struct map name_of_site, sums;
    bool is_cut_short;
};

static int heaviest_first(const void *left, const void *right)
{
    const struct scan_site *a = *(const struct scan_site *const *)left,
                           *b = *(const struct scan_site *const *)right;
    return COMPARE(b->scanned_bytes, a->scanned_bytes) ?: COMPARE(a->id, b->id);
}

/* Whether any needs a walk. */
static bool choose_sites(struct naming *naming)
{
    struct scan_result *result = naming->job->result;
    VECTOR(const struct scan_site *) sites = {0};
    bool is_outdated = false;
    for (const struct scan_site *site = result->sites; site < result->sites + result->site_count;
         site++)
        if (site->root_kind || site->lost_bytes || site->probably_bytes)
            vector_push(&sites, site);
    vector_sort(&sites, heaviest_first);
    for (size_t i = 0; i < sites.count && i < SCAN_MOST_NAMES; i++) {
        const struct scan_site *site = sites.items[i];
        const struct scan_name *old = scan_record_find_name(naming->job->previous, site->id);
        struct scan_name *name = &naming->names[result->name_count++];
        *name = old ? *old : (struct scan_name){.site = site->id};
        if (name->scanned_root != site->root_kind)
            name->root_kind = SCAN_NO_ROOT;
        *map_at(&naming->name_of_site, site->id) = result->name_count;
        if (site->lost_bytes || site->scanned_bytes >= result->bytes / WEIGHTY_SHARE)
            is_outdated |= site->scanned_bytes / GROWTH >= name->scanned_bytes ||
                           (site->root_kind && name->scanned_root != site->root_kind) ||
                           /* A thread that was running then may show its frames now. */
                           (naming->job->cause != SCAN_PERIODIC && site->root_kind == SCAN_STACK &&
                            !*name->variable);
    }
    vector_free(&sites);
    return is_outdated;
}

/* NULL if the block's site is to get no name. */
static struct ballot *ballot_of(const struct naming *naming, uint32_t block)
{
    const uint64_t place =
        map_get(&naming->name_of_site, samples_site_of(&naming->job->samples, block));
    return place ? &naming->ballots[place - 1] : NULL;
}

/* A few samples of each site, evenly spread, and the blocks by which the scan came to them. */
static uint64_t *choose_blocks(struct naming *naming)
{
    const struct samples *samples = &naming->job->samples;
    uint64_t *is_sought = memory_zeroed(samples->scan->blocks.count / 64 + 1, sizeof(uint64_t));
    struct ballot *ballot;
    for (uint32_t id = 0; (id = samples_next_block(samples, id));)
        if ((ballot = ballot_of(naming, id)))
            ballot->samples++;
    for (uint32_t id = 0; (id = samples_next_block(samples, id));) {
        if (!(ballot = ballot_of(naming, id)) ||
            ballot->seen++ % (ballot->samples / SOUGHT_SAMPLES + 1))
            continue;
        for (uint32_t at = id; at && !bits_has(is_sought, at);
             at = ancestry_parent(samples->scan, at))
            bits_add(is_sought, at);
    }
    return is_sought;
}

/* Blocks that no root led to still have types. Those with pointers go first, since they can name
 * the blocks that they point to. */
static void walk_rest(struct naming *naming)
{
    struct walk *walk = &naming->walk;
    const struct scan *scan = naming->view.scan;
    const uint32_t root = path_tree_root(&naming->view.paths, intern(""), NULL, PATH_UNJUDGED);
    naming->is_cut_short = walk->steps >= WALK_MOST_STEPS;
    walk->steps = 0;
    for (int needs_type = 1; needs_type >= 0; needs_type--) {
        for (struct block_cursor cursor = {0}; block_index_next(&scan->blocks, &cursor);) {
            if (!bits_has(walk->is_sought, cursor.id) || bits_has(walk->is_done, cursor.id) ||
                !walk_may_step(walk, cursor.span.start))
                continue;
            walk_add_block(walk, &cursor, root, needs_type);
            walk_drain(walk, WALK_TYPED);
        }
    }
}

/* Returns all the bytes that the answer has by now. */
static uint64_t add_vote(struct naming *naming, const void *question, const char *answer,
                         uint64_t bytes)
{
    return *map_at(&naming->sums, map_hash((uintptr_t)question) + (uintptr_t)answer) += bytes;
}

static void vote_on_type(struct naming *naming, struct ballot *ballot, uint32_t index,
                         uint64_t bytes)
{
    const struct path_node *node = &naming->view.paths.nodes.items[index];
    if (identify_is_nameless(node->type))
        return;
    const struct vote vote = {
        add_vote(naming, &ballot->type, node->type->name, bytes),
        add_vote(naming, &ballot->type.guessed_bytes, node->type->name, node->is_guess ? bytes : 0),
        index};
    ballot->typed_bytes += bytes;
    if (vote.bytes >= ballot->type.bytes)
        ballot->type = vote;
}

/* A block counts for its own path and for each shorter one. The first round finds the root with the
 * most bytes, and the second the longest path below it that has over half of the root's. */
static void vote_on_path(struct naming *naming, struct ballot *ballot, uint32_t index,
                         uint64_t bytes, bool is_first_round)
{
    struct path_tree *paths = &naming->view.paths;
    const struct path_node *nodes = paths->nodes.items;
    const uint32_t root = path_tree_root_of(paths, index);
    if (is_first_round) {
        const uint64_t sum = add_vote(naming, &ballot->root, nodes[root].variable, bytes);
        if (sum > ballot->root.bytes)
            ballot->root = (struct vote){sum, .node = root};
        return;
    }
    if (nodes[root].variable != nodes[ballot->root.node].variable)
        return;
    for (const char *counted = NULL; index; index = nodes[index].parent) {
        const char *path = path_tree_path(paths, index);
        if (path != counted &&
            2 * add_vote(naming, &ballot->path, path, bytes) > ballot->root.bytes &&
            strlen(path) > strlen(path_tree_path(paths, ballot->path)))
            ballot->path = index;
        counted = path;
    }
}

static void count_votes(struct naming *naming, bool is_first_round)
{
    const struct samples *samples = &naming->job->samples;
    for (uint32_t id = 0; (id = samples_next_block(samples, id));) {
        struct ballot *ballot = ballot_of(naming, id);
        const struct guide_sample *sample = samples_of(samples, id);
        const uint32_t node = naming->view.nodes[id];
        /* A block that was freed since the scan may be anything by now. */
        if (!ballot || !samples_is_live(samples, samples_id_of(samples, id), sample->birth))
            continue;
        const bool is_reached = node && naming->view.paths.nodes.items[node].fate == PATH_HELD;
        if (is_first_round && bits_has(naming->walk.is_sought, id) &&
            scan_is_marked(samples->scan, id)) {
            ballot->sought++;
            ballot->reached += is_reached;
        }
        if (is_first_round && node)
            vote_on_type(naming, ballot, node, sample->bytes);
        if (is_reached)
            vote_on_path(naming, ballot, node, sample->bytes, is_first_round);
    }
}

/* The type that most of a site's blocks have, or NULL. */
static const struct type *type_of_site(const struct naming *naming, uint32_t site)
{
    const uint64_t place = map_get(&naming->name_of_site, site);
    const struct ballot *ballot = place ? &naming->ballots[place - 1] : NULL;
    return ballot && 2 * ballot->type.bytes > ballot->typed_bytes
               ? naming->view.paths.nodes.items[ballot->type.node].type
               : NULL;
}

static void copy_name(char *place, size_t size, const char *name)
{
    if ((size_t)snprintf(place, size, "%s", name ?: "") >= size)
        memcpy(place + size - sizeof("..."), "...", sizeof("..."));
}

static void name_site(struct naming *naming, struct scan_name *name, const struct ballot *ballot)
{
    struct path_tree *paths = &naming->view.paths;
    const struct scan_site *site = scan_record_find_site(naming->job->result, name->site);
    const struct type *type = type_of_site(naming, name->site);
    /* What was sure while the blocks were held is still true once they are lost. */
    const bool is_guess = 2 * ballot->type.guessed_bytes > ballot->type.bytes;
    if (type && (!is_guess || name->is_guess || !*name->type)) {
        copy_name(name->type, sizeof(name->type), type->name);
        name->is_guess = is_guess;
    }
    /* The program may have moved a table since the scan. The few blocks that were still reached
     * then say nothing of the rest, and the next scan tries again. */
    const bool is_covered = 2 * ballot->reached >= ballot->sought;
    if (!is_covered && !naming->is_cut_short)
        return;
    name->scanned_bytes = site->scanned_bytes;
    name->scanned_root = site->root_kind;
    const struct path_node *root = &paths->nodes.items[ballot->root.node];
    if (!ballot->root.node || !site->root_kind || (!is_covered && root->kind != site->root_kind))
        return;
    name->root_kind = root->kind;
    copy_name(name->variable, sizeof(name->variable), root->place ? root->variable : NULL);
    copy_name(name->place, sizeof(name->place), root->place);
    copy_name(name->path, sizeof(name->path),
              ballot->path ? path_tree_container(paths, ballot->path) : root->variable);
}

static void name_sites(struct naming *naming, struct program *program)
{
    struct profiled_scan *job = naming->job;
    struct peek peek;
    if (!peek_start(&peek, job->scan.target))
        return;
    struct heap heap = {.has_chunk_pointers = job->guide.is_glibc};
    job->scan.heap = &heap;
    heap_view_start(&naming->view, program, &job->scan, &peek);
    naming->ballots = memory_zeroed(SCAN_MOST_NAMES, sizeof(*naming->ballots));
    uint64_t *is_sought = choose_blocks(naming);
    walk_start(&naming->walk, &naming->view);
    naming->walk.is_sought = is_sought;
    holding_walk(&naming->walk);
    walk_rest(naming);
    samples_check_again(&job->samples);
    if (scan_is_sound(&job->scan)) {
        count_votes(naming, true);
        count_votes(naming, false);
        for (uint32_t i = 0; i < job->result->name_count; i++)
            name_site(naming, &naming->names[i], &naming->ballots[i]);
    }
    walk_free(&naming->walk);
    heap_view_free(&naming->view);
    map_free(&naming->sums);
    free(naming->ballots);
    free(is_sought);
    job->scan.heap = NULL;
}

void site_names_find(struct profiled_scan *job, bool may_walk, uint64_t most_debug_bytes)
{
    struct naming naming = {job, .names = scan_record_names(job->result)};
    if (choose_sites(&naming) && may_walk) {
        struct subject subject = {job->scan.target, .pid = job->files->pid};
        struct program program = {job->scan.roots.modules,
                                  .search = {.is_offline = true, most_debug_bytes}};
        program_open(&program, &subject);
        name_sites(&naming, &program);
        program_close(&program);
    }
    map_free(&naming.name_of_site);
}
