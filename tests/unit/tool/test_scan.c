#include <elf.h>

#include "fake_target.h"
#include "scan/holders.h"

#define PROGRAM 0x7f0000000000UL
#define GLOBALS (PROGRAM + FAKE_PAGE)
#define LOADER 0x7f1000000000UL
#define POOL 0x7f2000000000UL
#define STACK 0x7f3000000000UL
#define DESCRIPTOR (STACK + STACK_SIZE - FAKE_PAGE)
#define SP (STACK + STACK_SIZE / 2)

enum { MODULE_SIZE = 4 * FAKE_PAGE, STACK_SIZE = 16 * FAKE_PAGE, THREAD_ID = 77, JOINED = 0x20 };

/* Offsets in glibc's struct pthread. */
#ifdef __x86_64__
enum { LIST = 0x2c0 };
#else
enum { LIST = 0xc0 };
#endif
enum {
    ID = LIST + 0x10,
    CANCELLATION = LIST + 0x48,
    FIRST_KEYS = LIST + 0x50,
    KEYS = LIST + 0x250,
    RESULT = LIST + 0x370,
    STACK_BLOCK = LIST + 0x3d0
};

static void map_module(struct fake *fake, uintptr_t start, const char *path, uint16_t type)
{
    const struct {
        Elf64_Ehdr header;
        Elf64_Phdr segments[2];
    } file = {
        {{ELFMAG0, 'E', 'L', 'F', ELFCLASS64}, type, .e_phoff = sizeof(Elf64_Ehdr), .e_phnum = 2},
        {{PT_LOAD, PF_X, .p_memsz = FAKE_PAGE}, {PT_LOAD, PF_W, .p_memsz = MODULE_SIZE}}};
    fake_map(fake, start, MODULE_SIZE, path);
    memcpy(fake_place(fake, start), &file, sizeof(file));
}

/* A program with globals, a mapping, and one thread that glibc lists and that waits for the scan.
 */
static int set_up(void **state)
{
    struct fake *fake = *state = fake_new();
    map_module(fake, PROGRAM, "/srv/program", ET_EXEC);
    map_module(fake, LOADER, "/lib/ld-linux.so", ET_DYN);
    fake_map(fake, POOL, 1 << 20, "");
    fake_map(fake, STACK, STACK_SIZE, "");
    const uintptr_t head = LOADER + FAKE_PAGE;
    const uintptr_t words[][2] = {
        {head, DESCRIPTOR + LIST},         {head + 8, DESCRIPTOR + LIST},
        {DESCRIPTOR + LIST, head},         {DESCRIPTOR + LIST + 8, head},
        {DESCRIPTOR + ID, THREAD_ID},      {DESCRIPTOR + KEYS, DESCRIPTOR + FIRST_KEYS},
        {DESCRIPTOR + STACK_BLOCK, STACK}, {DESCRIPTOR + STACK_BLOCK + 8, STACK_SIZE},
    };
    for (size_t i = 0; i < sizeof(words) / sizeof(*words); i++)
        fake_store(fake, words[i][0], words[i][1]);
    fake->hints.threads = (struct thread_layout){{-256UL, FAKE_PAGE},
                                                 {-32UL, 0},
                                                 {{-128UL, -64UL}},
                                                 .vector = 8,
                                                 .context_return = PROGRAM + 0x123};
    fake->threads[fake->thread_count++] =
        (struct target_thread){{THREAD_ID, .sp = SP}, TARGET_CAPTURED, "worker"};
    return 0;
}

static int tear_down(void **state)
{
    fake_free(*state);
    return 0;
}

static uintptr_t held_from(struct fake *fake, uintptr_t place, size_t size)
{
    uintptr_t block = fake_allocate(fake, size);
    fake_store(fake, place, block);
    return block;
}

static const struct root_area *area_holding(struct fake *fake, uintptr_t block, uintptr_t *place)
{
    uint32_t depth, root = holders_root_of(&(struct holders){.scan = &fake->scan},
                                           fake_id(fake, block), &depth);
    assert_int_not_equal(root, 0);
    const struct root *word = &fake->scan.holding_roots.items[root - 1];
    const struct root_area *area = &fake->scan.named_areas.items[word->area];
    *place = area->span.start + 8UL * word->word;
    return area;
}

static void each_kind_of_root_is_named(void **state)
{
    struct fake *fake = *state;
    const struct {
        uintptr_t place;
        enum scan_root kind;
    } roots[] = {{GLOBALS + 40, SCAN_GLOBAL},
                 {DESCRIPTOR - 16, SCAN_THREAD_LOCAL},
                 {SP + 64, SCAN_STACK},
                 {POOL + 70000, SCAN_MAPPING}};
    for (size_t i = 0; i < 4; i++)
        held_from(fake, roots[i].place, 48);
    assert_true(fake_scan(fake));
    for (size_t i = 0; i < 4; i++) {
        uintptr_t place;
        const struct root_area *area = area_holding(fake, fake->blocks[i].start, &place);
        assert_int_equal(area->kind, roots[i].kind);
        assert_true(i < 2 ? place == roots[i].place : !area->module);
    }
    assert_int_equal(fake->passes, 1);
}

static void list_pool(void *context, span_set *memory)
{
    span_set_add(&((struct fake *)context)->scratch, memory, (struct span){POOL, POOL + FAKE_PAGE});
}

static void dead_stack_and_the_profilers_memory_hold_nothing(void **state)
{
    struct fake *fake = *state;
    fake->hints.list_profilers = list_pool;
    fake->hints.context = fake;
    fake->hints.environment = (struct span){POOL + 64, POOL + 128};
    const uintptr_t lost[] = {held_from(fake, SP - 8, 48), held_from(fake, POOL, 48),
                              held_from(fake, DESCRIPTOR - 100 - 4, 48),
                              held_from(fake, FAKE_HEAP + FAKE_HEAP_SIZE - 8, 48)};
    uintptr_t variable = held_from(fake, POOL + 64, 48);
    uintptr_t in_register = fake->threads->captured.registers[3] = fake_allocate(fake, 48);
    assert_true(fake_scan(fake));
    for (size_t i = 0; i < 4; i++)
        assert_int_equal(fake_verdict(fake, lost[i]), LOST);
    assert_int_equal(fake_verdict(fake, variable), HELD);
    assert_int_equal(fake_verdict(fake, in_register), HELD);
    assert_int_equal(fake->passes, 2);
}

static void frames_below_a_stack_in_a_local_array_are_live(void **state)
{
    struct fake *fake = *state;
    uintptr_t block = held_from(fake, STACK + 64, 48);
    fake_store(fake, SP + 512, fake->hints.threads.context_return);
    assert_true(fake_scan(fake));
    assert_int_equal(fake_verdict(fake, block), HELD);

    fake_store(fake, SP + 512, SP - 4096); /* A signal's frame describes its stack. */
    fake_store(fake, SP + 528, 8192);
    assert_true(fake_scan(fake));
    assert_int_equal(fake_verdict(fake, block), HELD);
}

static void an_ended_thread_keeps_its_result_until_it_is_joined(void **state)
{
    struct fake *fake = *state;
    uintptr_t local = held_from(fake, SP + 64, 48),
              result = held_from(fake, DESCRIPTOR + RESULT, 48);
    uintptr_t vector = held_from(fake, DESCRIPTOR + 8, 48);
    fake->thread_count = 0;
    fake_store(fake, DESCRIPTOR + ID, 0);
    assert_true(fake_scan(fake));
    assert_true(fake_verdict(fake, local) == LOST && fake_verdict(fake, result) == HELD);

    fake->hints.is_forked = true;
    assert_true(fake_scan(fake));
    assert_int_equal(fake_verdict(fake, local), HELD);

    fake_store(fake, DESCRIPTOR + CANCELLATION, JOINED);
    assert_true(fake_scan(fake));
    assert_true(fake_verdict(fake, result) == LOST && fake_verdict(fake, vector) == HELD);
}

static void disguised_pointers_hold_their_blocks(void **state)
{
    struct fake *fake = *state;
    fake_store(fake, GLOBALS, fake_allocate(fake, 4000) + 3999);
    fake_store(fake, GLOBALS + 16, fake_allocate(fake, 24) + 24);
    fake_store(fake, GLOBALS + 32, fake_allocate(fake, 48) | 0xfffaUL << 48 | 3);
    fake_store(fake, GLOBALS + 48, ~fake_allocate(fake, 48));
    /* A packed list, which must not take a pass for each link. */
    for (uintptr_t place = GLOBALS + 67, count = 0; count < 100; count++) {
        uintptr_t node = fake_allocate(fake, 48);
        fake_store(fake, place, node + 16);
        place = node + 21;
    }
    uintptr_t lost = fake_allocate(fake, 48);
    assert_true(fake_scan(fake));
    assert_int_equal(fake->scan.marked_count, fake->block_count - 1);
    assert_int_equal(fake_verdict(fake, lost), LOST);
}

/* Of blocks 0 to 3, each with a member: one shows its pointer late, one changes, one is freed, and
 * one gets a holder that is new. */
static void move_pointers(struct fake *fake)
{
    fake_store(fake, GLOBALS, fake->passes == 9 ? fake->blocks[0].start : 0);
    if (fake->passes == 3)
        fake_store(fake, fake->blocks[1].start + 8, 1);
    if (fake->passes == 4)
        fake->blocks[2].end = 0;
    if (fake->passes == 5)
        fake_store(fake, fake_allocate(fake, 48), fake->blocks[3].start);
}

static void a_candidate_is_cleared_by_any_sign_of_life(void **state)
{
    struct fake *fake = *state;
    uintptr_t tops[5], members[5];
    for (size_t i = 0; i < 5; i++)
        tops[i] = fake_allocate(fake, 48);
    for (size_t i = 0; i < 5; i++)
        members[i] = held_from(fake, tops[i], 96);
    fake->run = move_pointers;
    assert_true(fake_scan(fake));
    for (size_t i = 0; i < 5; i++) {
        assert_int_equal(fake_verdict(fake, tops[i]), i < 4 ? HELD : LOST);
        assert_int_equal(fake_verdict(fake, members[i]), i < 4 ? HELD : LOST);
    }
    assert_int_equal(fake->passes, 10 + 15);
}

static void passes_end_once_the_blocks_of_interest_are_held(void **state)
{
    struct fake *fake = *state;
    const uintptr_t old = fake_allocate(fake, 48), young = fake_allocate(fake, 48);
    fake->threads[fake->thread_count++] = (struct target_thread){.state = TARGET_RUNNING};
    fake->is_of_interest = &(uint64_t){1 << 2};
    assert_true(fake_scan(fake));
    assert_int_equal(fake_id(fake, young), 2);
    assert_int_equal(fake_verdict(fake, young), PROBABLY_LOST);

    fake_store(fake, GLOBALS, young);
    assert_true(fake_scan(fake));
    assert_true(fake->scan.is_confirmed);
    assert_int_equal(fake_verdict(fake, old), HELD);
    assert_int_equal(fake->passes, 1);
}

static void few_trees_are_only_probably_lost_while_threads_run(void **state)
{
    struct fake *fake = *state;
    fake->threads[fake->thread_count++] = (struct target_thread){.state = TARGET_RUNNING};
    uintptr_t lone = fake_allocate(fake, 480), member = held_from(fake, lone, 48), many = 0;
    for (int i = 0; i < 17; i++)
        many = fake_allocate(fake, 48);
    assert_true(fake_scan(fake));
    assert_int_equal(fake_verdict(fake, lone), PROBABLY_LOST);
    assert_int_equal(fake_verdict(fake, member), PROBABLY_LOST);
    assert_int_equal(fake_verdict(fake, many), LOST);

    fake->blocks[fake->block_count - 2].end = 0;
    assert_true(fake_scan(fake));
    assert_int_equal(fake_verdict(fake, many), PROBABLY_LOST);
}

static void a_lost_cycle_has_one_top(void **state)
{
    struct fake *fake = *state;
    uintptr_t first = fake_allocate(fake, 48), second = held_from(fake, first, 48);
    uintptr_t owner = fake_allocate(fake, 48);
    fake_store(fake, second, first);
    fake_store(fake, owner, first);
    assert_true(fake_scan(fake));
    struct ancestry ancestry = {.scan = &fake->scan};
    assert_int_equal(ancestry_climb(&ancestry, fake_id(fake, second)).top, fake_id(fake, owner));
}

static void a_chain_folds_its_runs(void **state)
{
    enum { LENGTH = 200000 };
    struct fake *fake = *state;
    uintptr_t node = held_from(fake, GLOBALS + 8, 800);
    for (int i = 0; i < LENGTH; i++)
        node = held_from(fake, node + 8, 32);
    uintptr_t text = held_from(fake, node, 64), place;
    fake_store(fake, POOL, text); /* Nearer, but a global gets the credit. */
    assert_true(fake_scan(fake));
    assert_int_equal(area_holding(fake, text, &place)->kind, SCAN_GLOBAL);

    struct holders holders = {.scan = &fake->scan};
    struct scan_link links[SCAN_LINKS];
    assert_int_equal(holders_chain(&holders, fake_id(fake, text), links), 3);
    assert_true(links[0].size == 800 && links[1].size == 32 && links[1].count == LENGTH &&
                links[2].size == 64);
    /* Without the cache this would take 2e10 steps. */
    for (uint32_t id = LENGTH + 2, depth; id > 0; id--)
        assert_true(holders_root_of(&holders, id, &depth) == 1 && depth == id);
}

static void a_pointer_to_the_start_beats_one_far_inside(void **state)
{
    struct fake *fake = *state;
    uintptr_t text = held_from(fake, GLOBALS, 48), box = held_from(fake, GLOBALS + 8, 48), place;
    uintptr_t table = held_from(fake, held_from(fake, box, 48), 100000);
    fake_store(fake, text, table + 54321);
    assert_true(fake_scan(fake));
    area_holding(fake, table, &place);
    assert_int_equal(place, GLOBALS + 8);
}

static void a_variable_that_points_into_an_arena_is_not_its_holder(void **state)
{
    struct fake *fake = *state;
    uintptr_t arena = held_from(fake, held_from(fake, GLOBALS + 8, 48), 4088), place;
    fake_store(fake, GLOBALS, arena + 24);
    assert_true(fake_scan(fake));
    area_holding(fake, arena, &place);
    assert_int_equal(place, GLOBALS + 8);
}

static uint64_t next_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005UL + 1442695040888963407UL;
    return *seed >> 33;
}

static void the_index_agrees_with_a_list(void **state)
{
    enum { COUNT = 4000 };
    static struct span blocks[COUNT];
    struct block_index *index = calloc(1, sizeof(*index));
    index->scratch = &((struct fake *)*state)->scratch;
    uint64_t seed = 1;
    for (uintptr_t i = 0, at = 1 << 20; i < COUNT; at = blocks[i++].end) {
        int bits = next_random(&seed) % 50 ? 9 : 25;
        at += next_random(&seed) % 2 * 8 *
              (next_random(&seed) % (1UL << next_random(&seed) % (bits + 1)));
        blocks[i] = (struct span){
            at, at + 8 + 8 * (next_random(&seed) % (1UL << next_random(&seed) % (bits + 1)))};
        block_index_add(index, blocks[i]);
    }
    block_index_finish(index);
    assert_true(index->huge.count > 0);
    struct block_cursor cursor = {0};
    struct span found;
    for (uint32_t id = 1; id <= COUNT; id++) {
        const struct span block = blocks[id - 1], by_id = block_index_span(index, id);
        assert_true(block_index_next(index, &cursor));
        assert_memory_equal(&cursor.span, &block, sizeof(block));
        assert_memory_equal(&by_id, &block, sizeof(block));
        assert_int_equal(block_index_find(index, block.start, &found), id);
        assert_int_equal(block_index_find(index, block.end - 1, &found), id);
        assert_memory_equal(&found, &block, sizeof(block));
        bool has_neighbour = id < COUNT && blocks[id].start == block.end;
        assert_int_equal(block_index_find(index, block.end, &found), has_neighbour ? id + 1 : 0);
    }
    assert_false(block_index_next(index, &cursor));
    free(index);
}

static void every_lack_of_memory_gives_no_result(void **state)
{
    struct fake *fake = *state;
    uintptr_t node = GLOBALS, lost = 0;
    for (int i = 0; i < 70000; i++) {
        node = held_from(fake, node, 16);
        lost = fake_allocate(fake, 16);
    }
    size_t allowed = 0;
    while (fake_maps_left = allowed, !fake_scan(fake))
        allowed++;
    fake_maps_left = SIZE_MAX;
    assert_true(allowed > 3 && fake_verdict(fake, node) == HELD &&
                fake_verdict(fake, lost) == LOST);
}

int main(void)
{
#define WITH_FAKE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        WITH_FAKE(each_kind_of_root_is_named),
        WITH_FAKE(dead_stack_and_the_profilers_memory_hold_nothing),
        WITH_FAKE(frames_below_a_stack_in_a_local_array_are_live),
        WITH_FAKE(an_ended_thread_keeps_its_result_until_it_is_joined),
        WITH_FAKE(disguised_pointers_hold_their_blocks),
        WITH_FAKE(a_candidate_is_cleared_by_any_sign_of_life),
        WITH_FAKE(passes_end_once_the_blocks_of_interest_are_held),
        WITH_FAKE(few_trees_are_only_probably_lost_while_threads_run),
        WITH_FAKE(a_lost_cycle_has_one_top),
        WITH_FAKE(a_chain_folds_its_runs),
        WITH_FAKE(a_pointer_to_the_start_beats_one_far_inside),
        WITH_FAKE(a_variable_that_points_into_an_arena_is_not_its_holder),
        WITH_FAKE(the_index_agrees_with_a_list),
        WITH_FAKE(every_lack_of_memory_gives_no_result),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
