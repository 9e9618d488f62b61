/* The tables, against plain arrays. */
#include "unit.h"

#include "shim/base/lock.h"
#include "shim/heap/counters.h"
#include "shim/heap/sites.h"

#include <stdlib.h>

enum { PLACES = 20000, PAGES = 400 };

/* Eight bytes apart, and in groups that share their filter bits. */
static const void *address_of(unsigned place)
{
    return (const void *)(0x7f0000000000 + (uintptr_t)place / 4 * 8 + ((uintptr_t)place % 4 << 29));
}

TEST(live_samples_match_a_model)
{
    static uint64_t model[PLACES];
    unsigned seed = 1;
    for (uint64_t step = 1; step <= 300000; step++) {
        unsigned place = (unsigned)rand_r(&seed) % PLACES;
        struct sample sample = {.address = (uintptr_t)address_of(place), .birth = step}, taken;
        assert_true(!model[place] || blocks_may_be_sampled(address_of(place)));
        assert_false(blocks_take(address_of(place), RECORD_POOL, &taken));
        bool was_there = blocks_take(address_of(place), RECORD_MALLOC, &taken);
        assert_int_equal(was_there ? taken.birth : 0, model[place]);
        model[place] = was_there ? 0 : step;
        if (!was_there) {
            assert_true(blocks_reserve(sample.address));
            blocks_put(&sample);
        }
        if (step % 100000 == 0)
            blocks_repair();
    }
    blocks_clear();
    assert_int_equal(blocks_bytes_used(), 0);
    for (unsigned place = 0; place < PLACES; place++)
        assert_false(blocks_is_near_sample(address_of(place)));
}

static int64_t counted_bytes, counted_pieces;

static void listen(const struct region *region, uint64_t bytes, int pieces_left)
{
    assert_in_range(bytes, 1, region->end - region->start);
    counted_bytes -= (int64_t)bytes;
    counted_pieces += pieces_left - 1;
}

TEST(regions_match_a_model)
{
    static uint32_t owner[PAGES + 1];
    unsigned seed = 2;
    for (uint32_t step = 1; step <= 20000; step++) {
        uintptr_t start = 1 + (unsigned)rand_r(&seed) % (PAGES - 40);
        uintptr_t end = start + 1 + (unsigned)rand_r(&seed) % 39;
        bool maps = rand_r(&seed) % 2;
        regions_remove(start, end, UINT64_MAX, listen);
        for (uintptr_t page = start; page < end; page++)
            owner[page] = maps ? step : 0;
        if (maps) {
            assert_true(regions_reserve());
            regions_add(&(struct region){start, end, step, step});
            counted_bytes += (int64_t)(end - start);
            counted_pieces++;
        }
        int64_t bytes = 0, pieces = 0;
        for (int page = 1; page <= PAGES; page++) {
            bytes += owner[page] != 0;
            pieces += owner[page] && owner[page] != owner[page - 1];
        }
        assert_int_equal(counted_bytes, bytes);
        assert_int_equal(counted_pieces, pieces);
    }
    int64_t before = counted_bytes;
    regions_remove(0, PAGES, 0, listen);
    assert_int_equal(counted_bytes, before);
}

TEST(a_site_that_a_fork_left_half_changed_is_counted_anew)
{
    regions_clear();
    counters_reset();
    assert_true(lock_acquire(&lock_tables));
    const uint32_t id = sites_find(&(struct unwind_stack){0}, RECORD_MALLOC, 0, 1 << 20);
    const struct sample kept = {(uintptr_t)address_of(0), {300, 3, 200}, 5 << 20, .site = id};
    assert_true(blocks_reserve(kept.address) && regions_reserve());
    counters_add(&kept);
    blocks_put(&kept);
    counters_add(&(struct sample){.weight = {4096, 1, 0}, .site = id});
    regions_add(&(struct region){4096, 8192, 0, id});

    /* This one never reaches the table, and is late enough to widen the buckets of births. */
    counters_add(&(struct sample){.weight = {70, 2, 35}, .birth = 1 << 30, .site = id});
    sites_edit(id)->births[5] += 300;
    counters_repair();

    const struct record_site *site = sites_at(id);
    assert_int_equal(counters_totals.counts.live_bytes, 4396);
    counters_remove(&kept, 1 << 30);
    assert_int_equal(site->counts.live_objects, 1);
    assert_true(site->live_bytes_variance == 0 && site->live_objects_variance == 0);
    assert_memory_equal(site->births, (uint64_t[RECORD_BIRTH_BUCKETS]){4096}, sizeof site->births);
    lock_release(&lock_tables);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(live_samples_match_a_model), cmocka_unit_test(regions_match_a_model),
        cmocka_unit_test(a_site_that_a_fork_left_half_changed_is_counted_anew)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
