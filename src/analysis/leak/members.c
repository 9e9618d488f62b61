#include "analysis/leak/members.h"

#include <math.h>

#include "analysis/leak/model.h"
#include "analysis/leak/tasks.h"
#include "util/map.h"
#include "util/text.h"

/* Comparing stacks takes time for each pair, so it is for the worst leaks only. */
enum { MOST_COMPARED = 256 };

struct node {
    size_t group; /* Another node of its group, or itself. */
    bool makes_tasks;
    bool is_direct; /* Lost, and mostly with no lost block that points to it. */
};

struct folding {
    const struct series *series;
    struct finding *findings;
    struct node *nodes;
    size_t count;
    struct map lost_of_site; /* A finding's index plus 1. */
};

static size_t group_of(const struct folding *folding, size_t index)
{
    while (folding->nodes[index].group != index)
        index = folding->nodes[index].group = folding->nodes[folding->nodes[index].group].group;
    return index;
}

static void join(const struct folding *folding, size_t one, size_t other)
{
    folding->nodes[group_of(folding, one)].group = group_of(folding, other);
}

/* Whether the function that `outer` is blamed on is the one that `inner` is, or a caller of it. */
static bool encloses(const struct folding *folding, size_t outer, size_t inner)
{
    const struct series *series = folding->series;
    const char *function =
        series_blamed_frame(series, *folding->findings[outer].sites.items)->function;
    uint32_t site = *folding->findings[inner].sites.items;
    const struct path *path = &series->paths.list.items[site];
    for (size_t level = series->sites.items[site].blamed; level < path->depth; level++)
        if (series->paths.frames.items[path->frames[level]].function == function)
            return true;
    return false;
}

static size_t blamed_depth(const struct folding *folding, size_t index)
{
    uint32_t site = *folding->findings[index].sites.items;
    return folding->series->paths.list.items[site].depth -
           folding->series->sites.items[site].blamed;
}

/* The other finding whose lost blocks lead to most of this one's, or `index`. */
static size_t find_owner(const struct folding *folding, size_t index)
{
    const struct finding *finding = &folding->findings[index];
    struct map bytes = {0};
    size_t best = index;
    for (size_t i = 0; i < finding->sites.count; i++) {
        const struct series_lost *lost =
            &folding->series->sites.items[finding->sites.items[i]].lost;
        for (size_t j = 0; j < lost->owner_count; j++) {
            uint64_t owner = map_get(&folding->lost_of_site, lost->owners[j].site);
            if (!owner-- || owner == index)
                continue;
            *map_at(&bytes, owner) += lost->owners[j].bytes;
            best = map_get(&bytes, owner) > map_get(&bytes, best) ? owner : best;
        }
    }
    map_free(&bytes);
    return best;
}

/* True of a linked list, whose blocks are nearly all indirect though no other finding owns them. */
static bool owns_itself(const struct folding *folding, size_t index)
{
    const struct series_lost *lost =
        &folding->series->sites.items[*folding->findings[index].sites.items].lost;
    for (size_t i = 0; i < lost->owner_count; i++)
        if (map_get(&folding->lost_of_site, lost->owners[i].site) == index + 1)
            return true;
    return false;
}

/* Where only samples have sites, as of Python's objects, often no pointer links two sites. We then
 * take as the owner the lost site whose blamed function is the member's nearest caller. */
static size_t guess_owner(const struct folding *folding, size_t index)
{
    size_t best = index;
    for (size_t i = 0; i < folding->count && i < MOST_COMPARED; i++)
        if (i != index && folding->findings[i].reach == REACH_LOST &&
            !folding->findings[i].suppression && encloses(folding, i, index) &&
            (best == index || blamed_depth(folding, i) > blamed_depth(folding, best)))
            best = i;
    return best;
}

static void group_lost(struct folding *folding)
{
    for (size_t i = 0; i < folding->count; i++) {
        const struct finding *finding = &folding->findings[i];
        double lost = 0, indirect = 0;
        for (size_t j = 0; finding->reach == REACH_LOST && j < finding->sites.count; j++) {
            uint32_t site = finding->sites.items[j];
            *map_at(&folding->lost_of_site, site) = i + 1;
            lost += folding->series->sites.items[site].lost.bytes;
            indirect += folding->series->sites.items[site].lost.indirect_bytes;
        }
        folding->nodes[i].is_direct = indirect < MOST * lost;
    }
    for (size_t i = 0; i < folding->count; i++) {
        if (folding->findings[i].reach != REACH_LOST)
            continue;
        size_t owner = find_owner(folding, i);
        /* Which half of a cycle a scan calls direct is chance. */
        if (owner != i && find_owner(folding, owner) == i)
            folding->nodes[i].is_direct = false;
        if (!folding->nodes[i].is_direct)
            join(folding, i,
                 owner != i || owns_itself(folding, i) ? owner : guess_owner(folding, i));
    }
}

/* Whether the way to `inner`'s blocks leads through blocks like `outer`'s. */
static bool leads_through(const struct holder *inner, const struct holder *outer)
{
    for (size_t i = 0; outer->link_count && i + 1 < inner->link_count; i++)
        if (inner->chain[i].size == outer->chain[outer->link_count - 1].size)
            return true;
    return false;
}

static bool is_held_leak(const struct finding *finding)
{
    return finding_rises(finding) && finding->holder && !finding->suppression;
}

static bool is_script(const struct folding *folding, size_t index)
{
    return series_blamed_frame(folding->series, *folding->findings[index].sites.items)->language !=
           LANGUAGE_NATIVE;
}

static const struct chain_link *container_of(const struct finding *finding)
{
    const struct chain_link *link = finding_container(finding->holder);
    return link && (double)link->size >= TRIFLE * finding->growth.bytes ? link : NULL;
}

/* All of a script's objects hang from a few roots, so only the container says that two lines are
 * one leak. */
static bool share_container(const struct finding *one, const struct finding *other)
{
    const struct chain_link *ours = container_of(one), *theirs = finding_container(other->holder);
    for (size_t i = 0; ours && ours->site && i < other->sites.count; i++)
        if (other->sites.items[i] + 1 == ours->site)
            return true;
    return ours && theirs && ours->size == theirs->size && ours->site == theirs->site;
}

static void group_held(const struct folding *folding)
{
    size_t count = folding->count < MOST_COMPARED ? folding->count : MOST_COMPARED;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; is_held_leak(&folding->findings[i]) && j < count; j++) {
            const struct holder *inner = folding->findings[i].holder,
                                *outer = folding->findings[j].holder;
            if (i == j || !is_held_leak(&folding->findings[j]))
                continue;
            if (is_script(folding, i) || is_script(folding, j)) {
                if (share_container(&folding->findings[i], &folding->findings[j]))
                    join(folding, i, j);
                continue;
            }
            if (inner->kind != outer->kind || inner->name != outer->name)
                continue;
            /* A thread's stack or a mapping holds many things; a variable is more of a hint. */
            bool is_same_root = inner->address == outer->address;
            bool is_variable = inner->name && inner->kind <= ROOT_THREAD_LOCAL;
            if ((is_same_root && encloses(folding, j, i)) ||
                ((is_same_root || is_variable) && leads_through(inner, outer)))
                join(folding, i, j);
        }
    }
}

/* A task's stack does not show who made it, so its memory has an owner only if one line makes
 * tasks. */
static void group_tasks(const struct folding *folding)
{
    size_t maker = 0, makers = 0;
    for (size_t i = 0; i < folding->count; i++) {
        if (tasks_are_made_by(folding->series, &folding->findings[i])) {
            maker = i;
            makers++;
        }
    }
    for (size_t i = 0; makers && i < folding->count; i++) {
        if (!tasks_explain(folding->series, &folding->findings[i]) ||
            tasks_are_made_by(folding->series, &folding->findings[i]))
            continue;
        if (makers > 1) {
            folding->findings[i].task_makers = makers;
        } else {
            folding->nodes[maker].makes_tasks = true;
            join(folding, i, maker);
        }
    }
}

/* Whether a variable of a library that made the finding's blocks is what holds them. */
static bool is_held_by_library(const struct folding *folding, size_t index)
{
    const struct series *series = folding->series;
    uint32_t site = *folding->findings[index].sites.items;
    const char *module = series->sites.items[site].held.root_module;
    if (!module || module == series_blamed_frame(series, site)->module)
        return false;
    for (size_t level = 0; level < series->sites.items[site].blamed; level++)
        if (series_frame(series, site, level)->module == module)
            return true;
    return false;
}

/* The members of a lost object seem held if a library keeps them in a pool or a registry. They are
 * made by the same function, or below it, again and again. */
static void group_pooled(const struct folding *folding)
{
    for (size_t i = 0; i < folding->count && i < MOST_COMPARED; i++) {
        const struct finding *member = &folding->findings[i];
        if (member->verdict > VERDICT_UNSURE || !member->holder || member->suppression ||
            !is_held_by_library(folding, i))
            continue;
        size_t owner = guess_owner(folding, i);
        if (owner != i && folding->findings[owner].lost_objects >= MANY &&
            !origin_is_main(
                series_blamed_frame(folding->series, *folding->findings[owner].sites.items)))
            join(folding, i, owner);
    }
}

static bool may_be_in_step(const struct folding *folding, size_t index)
{
    const struct finding *finding = &folding->findings[index];
    return finding->verdict == VERDICT_LEAK && finding->reach != REACH_LOST &&
           !finding->suppression && !is_script(folding, index) &&
           !origin_is_main(series_blamed_frame(folding->series, *finding->sites.items));
}

/* After an attach, a scan may be missing, or may see the blocks only through older ones. Lines that
 * one function reaches, and that keep about as many blocks as each other, are then taken for an
 * object and its members, unless different variables are known to hold them. */
static void group_in_step(const struct folding *folding)
{
    const double least_ratio = 0.8;
    size_t count = folding->count < MOST_COMPARED ? folding->count : MOST_COMPARED;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; may_be_in_step(folding, i) && j < count; j++) {
            const struct finding *a = &folding->findings[i], *b = &folding->findings[j];
            const bool are_apart = a->holder && b->holder && a->holder->name && b->holder->name &&
                                   a->holder->name != b->holder->name;
            if (i != j && !are_apart && may_be_in_step(folding, j) && encloses(folding, j, i) &&
                fmin(a->live_objects, b->live_objects) >
                    least_ratio * fmax(a->live_objects, b->live_objects))
                join(folding, i, j);
        }
    }
}

/* Whether `one` adds the entries to a library's container, and `other` only fills their fields. */
static bool inserts_for(const struct folding *folding, size_t one, size_t other)
{
    const struct finding *entries = &folding->findings[one], *fields = &folding->findings[other];
    const struct holder_path *outer = finding_path(folding->series, entries),
                             *inner = finding_path(folding->series, fields);
    return outer && inner && folding->series->sites.items[*entries->sites.items].blamed &&
           2 * entries->live_objects > fields->live_objects &&
           text_starts_with(inner->text, outer->text) &&
           text_starts_with(inner->text + strlen(outer->text), "[].");
}

/* The owner is what the program let go of; failing that, the line of the outermost function, or the
 * one that inserts. */
static bool is_better_owner(const struct folding *folding, size_t one, size_t other)
{
    if (folding->findings[one].reach != folding->findings[other].reach &&
        (folding->findings[one].reach == REACH_LOST ||
         folding->findings[other].reach == REACH_LOST))
        return folding->findings[one].reach == REACH_LOST;
    if (folding->nodes[one].is_direct != folding->nodes[other].is_direct)
        return folding->nodes[one].is_direct;
    if (folding->nodes[one].makes_tasks || folding->nodes[other].makes_tasks)
        return folding->nodes[one].makes_tasks;
    /* A script's line is often a member by mere chance, so there the largest stays first. */
    if (is_script(folding, one))
        return false;
    if (encloses(folding, one, other) != encloses(folding, other, one))
        return encloses(folding, one, other);
    return inserts_for(folding, one, other);
}

static void absorb(struct finding *owner, struct finding *member)
{
    vector_push(&owner->members, {*member->sites.items, member->growth.bytes});
    vector_append(&owner->sites, member->sites.items, member->sites.count);
    double live = owner->live_bytes + member->live_bytes;
    if (live > 0 && !isnan(member->resident_share))
        owner->resident_share +=
            (member->resident_share - owner->resident_share) * member->live_bytes / live;
    owner->live_bytes = live;
    owner->top_bytes += member->top_bytes;
    owner->allocated_bytes += member->allocated_bytes;
    owner->allocated_objects += member->allocated_objects;
    owner->short_lived_objects += member->short_lived_objects;
    owner->peak_bytes += member->peak_bytes;
    owner->lost_bytes += member->lost_bytes;
    owner->lost_objects += member->lost_objects;
    if (owner->reach == REACH_LOST && member->reach != REACH_LOST)
        owner->pooled_bytes += member->growth.bytes;
    owner->pinned_bytes += member->pinned_bytes;

    struct growth *sum = &owner->growth;
    const struct growth *added = &member->growth;
    double down = hypot(sum->rate - sum->rate_interval.low, added->rate - added->rate_interval.low);
    double up = hypot(sum->rate_interval.high - sum->rate, added->rate_interval.high - added->rate);
    sum->shape = added->shape > sum->shape ? added->shape : sum->shape;
    sum->bytes += added->bytes;
    sum->rate += added->rate;
    sum->rate_interval = (struct interval){sum->rate - down, sum->rate + up};
    finding_free(member);
}

size_t members_fold(const struct series *series, struct finding *findings, size_t count,
                    bool folds_pooled)
{
    if (!count)
        return 0;
    struct folding folding = {series, findings, memory_zeroed(count, sizeof(struct node)),
                              .count = count};
    size_t *owner_of_group = memory_zeroed(count, sizeof(*owner_of_group));
    for (size_t i = 0; i < count; i++) {
        folding.nodes[i].group = i;
        owner_of_group[i] = count;
    }
    group_lost(&folding);
    group_held(&folding);
    if (folds_pooled && series->last.sampling.is_attached)
        group_in_step(&folding);
    group_tasks(&folding);
    if (folds_pooled)
        group_pooled(&folding);
    for (size_t i = 0; i < count; i++) {
        size_t *owner = &owner_of_group[group_of(&folding, i)];
        *owner = *owner == count || is_better_owner(&folding, i, *owner) ? i : *owner;
    }
    /* As in LeakSanitizer, suppressing an owner covers its members, but not the other way round. */
    for (size_t i = 0; i < count; i++) {
        struct finding *owner = &findings[owner_of_group[group_of(&folding, i)]];
        if (owner != &findings[i] && (!findings[i].suppression || owner->suppression))
            absorb(owner, &findings[i]);
    }
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (findings[i].sites.count)
            findings[kept++] = findings[i];
    free(owner_of_group);
    free(folding.nodes);
    map_free(&folding.lost_of_site);
    return kept;
}
