#include "common/disk/thinning.h"

#include "common/sort.h"

#include <errno.h>

enum role {
    WORKER = 1,  /* has ended, or is of an earlier run */
    MASTER = 2,  /* has ended too, but had children and lived for most of the run */
    LASTING = 4, /* runs, or is the first process */
    ANY_ROLE = 7,
};

enum { ENOUGH_FOR_A_TREND = 8, WORKERS_RESERVE = 8 /* an eighth of the room */ };

/* When to stop: once all take at most `bytes`, or the workers at most `worker_bytes`. */
struct goal {
    uint64_t bytes, worker_bytes;
};

static bool is_met(const struct thinning *thinning, struct goal goal)
{
    return thinning->bytes <= goal.bytes ||
           (goal.worker_bytes && thinning->worker_bytes <= goal.worker_bytes);
}

static uint64_t life_of(const struct thinning_series *series)
{
    const struct series_head *head = &series->last->head;
    return head->elapsed > head->forked ? head->elapsed - head->forked : 0;
}

static void gather_series(struct thinning *thinning)
{
    enum { NUMBER_MASK = (1 << 24) - 1 };
    struct thinning_file *files = thinning->files;
    for (size_t i = 0; i < thinning->file_count; i++)
        files[i].order =
            (files[i].head.run & ~(uint64_t)NUMBER_MASK) | (files[i].head.number & NUMBER_MASK);
    sort_by_first_word(files, thinning->file_count, sizeof *files);
    for (size_t i = 0; i < thinning->file_count; i++) {
        thinning->entries[i] = (struct retention_entry){i, files[i].head.elapsed};
        if (!i || files[i].head.run != files[i - 1].head.run)
            thinning->series[thinning->series_count++] =
                (struct thinning_series){.kept = &thinning->entries[i]};
        thinning->series[thinning->series_count - 1].last = &files[i];
        thinning->series[thinning->series_count - 1].count++;
    }
}

static bool has_child(const struct thinning *thinning, const struct thinning_series *parent)
{
    for (size_t i = 0; i < thinning->series_count; i++)
        if (thinning->series[i].last->head.parent == parent->last->head.pid)
            return true;
    return false;
}

/* Of like workers the oldest goes first. One whose heap was of another order, or that was killed,
 * is more likely to be the one that somebody looks for. */
static uint64_t worth_of(const struct series_head *last)
{
    enum { START_BITS = 56 };
    uint64_t order =
        last->is_after_death ? 64 : 63 - (uint64_t)__builtin_clzl(last->live_bytes | 1);
    return order / 2 << START_BITS | (last->started & ((1UL << START_BITS) - 1));
}

static void assign_roles(struct thinning *thinning)
{
    struct thinning_series *all = thinning->series, *end = all + thinning->series_count;
    uint64_t longest = 0;
    for (const struct thinning_series *series = all; series < end; series++)
        longest =
            !series->last->archive[0] && life_of(series) > longest ? life_of(series) : longest;
    for (struct thinning_series *series = all; series < end; series++) {
        const struct series_head *last = &series->last->head;
        if (series->last->archive[0])
            series->role = WORKER;
        else if (!series->last->has_pid_in_name ||
                 (!last->is_at_exit && thinning->is_alive(last->pid, last->started)))
            series->role = LASTING;
        else
            series->role =
                life_of(series) >= longest / 2 && has_child(thinning, series) ? MASTER : WORKER;
        series->order = worth_of(last);
        for (size_t i = 0; series->role == WORKER && i < series->count; i++)
            thinning->worker_bytes += thinning->files[series->kept[i].number].bytes;
    }
    sort_by_first_word(all, thinning->series_count, sizeof *all);
}

/* Another process may be thinning too, and a file that it has deleted is on its account. */
static void give_up_one(struct thinning *thinning, struct thinning_series *series)
{
    const struct thinning_file *file =
        &thinning->files[retention_thin(series->kept, series->count--)];
    int error = thinning->remove(file);
    if (error && error != ENOENT)
        return;
    thinning->bytes -= file->bytes;
    thinning->worker_bytes -= series->role == WORKER ? file->bytes : 0;
    if (!error && !file->archive[0]) {
        thinning->thinned.snapshots++;
        thinning->thinned.bytes += file->bytes;
        thinning->thinned.processes += !series->count;
    }
}

/* Shortens the longest series of those roles, to no fewer than `least` files. */
static void shorten(struct thinning *thinning, unsigned roles, size_t least, struct goal goal)
{
    struct thinning_series *all = thinning->series, *end = all + thinning->series_count;
    size_t longest = 0;
    for (const struct thinning_series *series = all; series < end; series++)
        if (series->role & roles && series->count > longest)
            longest = series->count;
    for (; longest > least && !is_met(thinning, goal); longest--)
        for (struct thinning_series *series = all; series < end; series++)
            if (series->role & roles && series->count == longest && !is_met(thinning, goal))
                give_up_one(thinning, series);
}

static void remove_whole(struct thinning *thinning, unsigned roles, struct goal goal)
{
    for (size_t i = 0; i < thinning->series_count && !is_met(thinning, goal); i++)
        while (thinning->series[i].role & roles && thinning->series[i].count)
            give_up_one(thinning, &thinning->series[i]);
}

void thinning_run(struct thinning *thinning, uint64_t target, uint64_t limit)
{
    const struct goal sparing = {target, target / WORKERS_RESERVE}, plain = {target, 0},
                      last_resort = {limit, 0};
    gather_series(thinning);
    assign_roles(thinning);
    shorten(thinning, WORKER, ENOUGH_FOR_A_TREND, sparing);
    remove_whole(thinning, WORKER, sparing);
    shorten(thinning, ANY_ROLE, ENOUGH_FOR_A_TREND, plain);
    remove_whole(thinning, WORKER, plain);
    shorten(thinning, ANY_ROLE, 2, plain);
    remove_whole(thinning, MASTER, last_resort);
    shorten(thinning, ANY_ROLE, 1, last_resort);
}
