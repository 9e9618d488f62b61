/* Seeded random profiles keep every call path's value through each format that is both written and
 * read, and no reader minds a damaged file. */
#include "unit.h"

#include <glob.h>

#include "codec/codec.h"
#include "profile/paths.h"
#include "util/intern.h"

enum { ROUNDS = 150, MOST_DEPTH = 12 };

static unsigned short seed[3] = {7, 7, 7};

static uint32_t below(uint32_t limit)
{
    return nrand48(seed) % limit;
}

struct abilities {
    const char *format;
    bool any_name, negatives, details;
    int64_t step; /* Values are multiples of this many nanoseconds. */
};

static const char *random_name(bool any)
{
    static const char *const pieces[] = {"a",  "b",   "é", "::", "<x y>", "\"",
                                         "\\", "(1)", ";", "\n", "\033"};
    const char *name = "f";
    for (uint32_t count = below(3); count--;)
        name = intern_format("%s%s", name, pieces[below(COUNT_OF(pieces) - (any ? 0 : 3))]);
    return intern(name);
}

static uint32_t random_location(struct profile *profile, const struct abilities *can)
{
    struct frame frames[3];
    size_t count = 1 + below(COUNT_OF(frames));
    for (size_t i = 0; i < count; i++)
        frames[i] = (struct frame){.function = random_name(can->any_name),
                                   .file = below(2) ? random_name(true) : NULL,
                                   .line = below(3),
                                   .inlined = i + 1 < count};
    return profile_add_location(profile, NO_MODULE, below(2), frames, count);
}

static void make_profile(struct profile *profile, const struct abilities *can, bool timed)
{
    *profile = (struct profile){.timed = timed};
    profile_add_type(profile, "samples", "count");
    profile_add_type(profile, "time", "nanoseconds");
    uint32_t locations[10], stack[MOST_DEPTH];
    for (size_t i = 0; i < COUNT_OF(locations); i++)
        locations[i] = random_location(profile, can);
    int64_t time = 1798183380000000000;
    for (uint32_t count = 1 + below(40); count--;) {
        size_t depth = below(MOST_DEPTH);
        for (size_t i = 0; i < depth; i++)
            stack[i] = locations[below(1 + below(COUNT_OF(locations)))];
        struct sample *sample = profile_add_sample(profile, stack, depth);
        int64_t size = (int64_t)(1 + below(1000)) << below(30);
        sample->values[0] = 1;
        sample->values[1] = (can->negatives && below(2) ? -size : size) * can->step;
        sample->time = time += (int64_t)below(1 << 20) << below(20);
        sample->thread = below(2) ? random_name(true) : NULL;
        sample->kind = can->details ? below(KIND_COUNT) : 0;
        sample->cut = can->details ? below(CUT_COUNT) : 0;
    }
}

static void write_and_read(const struct profile *profile, const char *format, struct profile *copy)
{
    const struct codec *codec;
    assert_null(codec_choose_writer(format, "", &codec));
    FILE *file = tmpfile();
    assert_non_null(file);
    assert_null(codec->write(profile, 1, file));
    fflush(file);
    assert_null(codec_read_file(intern_format("/proc/self/fd/%d", fileno(file)), copy));
    fclose(file);
    assert_string_equal(copy->format, format);
}

static void check_round(const struct abilities *can, bool timed)
{
    struct profile profile, copy;
    make_profile(&profile, can, timed);
    write_and_read(&profile, can->format, &copy);
    struct paths paths = {.ignore_lines = !can->details};
    uint32_t *ours = paths_add_profile(&paths, &profile),
             *theirs = paths_add_profile(&paths, &copy);
    int64_t *balances = memory_zeroed(paths.list.count, sizeof(*balances));
    for (size_t i = 0; i < profile.samples.count; i++)
        balances[ours[i]] += profile.samples.items[i].values[1];
    for (size_t i = 0; i < copy.samples.count; i++)
        balances[theirs[i]] -= copy.samples.items[i].values[copy.default_type];
    for (size_t i = 0; i < paths.list.count; i++)
        assert_int_equal(balances[i], 0);
    if (timed || can->details) {
        assert_int_equal(copy.samples.count, profile.samples.count);
        assert_memory_equal(ours, theirs, profile.samples.count * sizeof(*ours));
    }
    for (size_t i = 0; can->details && i < copy.samples.count; i++)
        assert_ptr_equal(copy.samples.items[i].thread, profile.samples.items[i].thread);
    free(balances);
    free(ours);
    free(theirs);
    paths_free(&paths);
    profile_free(&profile);
    profile_free(&copy);
}

static void check(struct abilities can, bool timed)
{
    for (int round = 0; round < ROUNDS; round++)
        check_round(&can, timed);
}

TEST(pprof_keeps_lines_labels_and_signs)
{
    check((struct abilities){"pprof", true, true, true, 1}, false);
}

TEST(folded_keeps_functions_and_signs)
{
    check((struct abilities){"folded", .negatives = true, .step = 1}, false);
}

TEST(heapprofile_keeps_any_name)
{
    check((struct abilities){"heapprofile", .any_name = true, .step = 1}, false);
}

TEST(cpuprofile_keeps_microseconds_and_order)
{
    check((struct abilities){"cpuprofile", .any_name = true, .step = 1000}, false);
    check((struct abilities){"cpuprofile", .any_name = true, .step = 1000}, true);
}

/* In a block of just that size, so that ASan sees a read past the end. */
static void read_damaged(struct cursor whole, size_t size, int changes)
{
    char *bytes = memcpy(memory_zeroed(size, 1), whole.at, size);
    while (changes--)
        bytes[below(size)] = below(2) ? whole.at[below(size)] : (char)below(256);
    struct profile profile;
    struct error *error =
        codec_read(&(struct input){.name = "damaged", .bytes = {bytes, bytes + size}}, &profile);
    if (error)
        assert_memory_equal(error_message(error), "damaged:", strlen("damaged:"));
    else
        assert_null(profile_check(&profile));
    error_free(error);
    profile_free(&profile);
    free(bytes);
}

TEST(a_damaged_file_is_read_or_refused_by_name)
{
    glob_t seeds;
    assert_int_equal(glob("tests/fuzz/seeds/*", 0, NULL, &seeds), 0);
    for (size_t i = 0; i < seeds.gl_pathc; i++) {
        struct input input;
        assert_null(input_read(seeds.gl_pathv[i], NULL, &input));
        for (size_t size = 1; size <= cursor_size(input.bytes); size++) {
            read_damaged(input.bytes, size, 0);
            read_damaged(input.bytes, cursor_size(input.bytes), 2);
        }
        input_free(&input);
    }
    globfree(&seeds);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pprof_keeps_lines_labels_and_signs),
        cmocka_unit_test(folded_keeps_functions_and_signs),
        cmocka_unit_test(heapprofile_keeps_any_name),
        cmocka_unit_test(cpuprofile_keeps_microseconds_and_order),
        cmocka_unit_test(a_damaged_file_is_read_or_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
