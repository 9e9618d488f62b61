/* The snapshot reader, on every field and on damaged files. */
#include "unit.h"

#include "analysis/rank/ranking.h"
#include "codec/codec.h"
#include "profile/merge.h"

static const char snapshot_text[] =
    "heap profile: 3: 300 [09: 900] @ heapprofile\n"
    "# heapsamp version=1 run=5c pid=42 parent=41 started=88 number=2 trigger=signal "
    "time=1798183380.25 elapsed=12.5\n"
    "# reason text=Signal%2012\n"
    "# sampling mode=auto interval=4096 max_interval=16384 exact=0 samples=525 depth=128\n"
    "# memory rss=430 anonymous=410 profiler=90\n"
    "# allocator name=glibc\n"
    "# peak bytes=409 elapsed=12.25\n"
    "# births width=1.5\n"
    "# progress kind=throughput count=400 name=a%3Db\n"
    "# module id=1 start=0x1000 end=0x5000 bias=0x1000 text=0x2000,0x3000,0x1000 loaded=1 main=1 "
    "build_id=F92B path=/srv/server\n"
    "# module id=7 start=0x1000 end=0x5000 bias=0x1000 loaded=0 size=5 mtime=6 path=/srv/gone.so\n"
    "2: 200 [4: 400] @ 0x2155 0x21d0\n"
    "# site id=1 thread=worker variance=1,2,3,4 peak=250,5 sizes=90,110 births=0,200\n"
    "1: 100 [5: 500] @ 0x2155 0x21d0 0x9000\n"
    "# site id=2 kind=mmap cut=unwind unloaded=0:7 lifetimes=3,1\n"
    "\nMAPPED_LIBRARIES:\n"
    "# end";

/* From a block of just that size, so that ASan sees a read past the end. */
static struct error *read_bytes(const char *text, size_t size, struct profile *profile)
{
    char *copy = memcpy(memory_zeroed(size, 1), text, size);
    struct error *error =
        codec_read(&(struct input){.name = "test", .bytes = {copy, copy + size}}, profile);
    free(copy);
    return error;
}

TEST(reads_the_process)
{
    struct profile profile;
    assert_null(read_bytes(snapshot_text, strlen(snapshot_text), &profile));
    const struct snapshot *snapshot = &profile.snapshot;
    assert_string_equal(snapshot->reason, "Signal 12");
    assert_string_equal(snapshot->progress.items[0].name, "a=b");
    assert_int_equal(snapshot->parent, 41);
    assert_int_equal(snapshot->memory.anonymous, 410);
    assert_int_equal(snapshot->allocator.held, -1);
    assert_int_equal(profile.period, 4096);
    assert_true(profile.time == 1798183380.25 && snapshot->elapsed == 12.5);
    assert_true(snapshot->peak.elapsed == 12.25 && snapshot->birth_width == 1.5);
    assert_string_equal(profile.modules.items[0].build_id, "f92b");
    profile_free(&profile);
}

TEST(reads_the_sites)
{
    struct profile profile;
    assert_null(read_bytes(snapshot_text, strlen(snapshot_text), &profile));
    const struct sample *first = &profile.samples.items[0], *second = first + 1;
    assert_memory_equal(first->values, ((int64_t[]){4, 400, 2, 200, 250}), 5 * sizeof(int64_t));
    assert_memory_equal(first->variances, ((double[]){3, 4, 1, 2, 5}), 5 * sizeof(double));
    assert_true(first->site->birth_count == 2 && first->site->births[1] == 200);
    assert_true(second->site->lifetime_count == 2 && second->site->lifetimes[0] == 3);
    assert_true(!first->exact && second->exact && second->cut == CUT_UNWIND);

    struct frame_list frames = {0};
    profile_sample_frames(&profile, first, &frames);
    profile_sample_frames(&profile, second, &frames);
    const char *names[] = {"server+0x1154", "server+0x11cf", "gone.so+0x1154", "server+0x11cf",
                           "0x8fff"};
    assert_int_equal(frames.count, COUNT_OF(names));
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_string_equal(frames.items[i].function, names[i]);
    vector_free(&frames);
    profile_free(&profile);
}

TEST(no_cut_file_passes_for_whole)
{
    for (size_t size = strlen("heap profile:"); size < strlen(snapshot_text); size++) {
        struct profile profile;
        struct error *error = read_bytes(snapshot_text, size, &profile);
        assert_non_null(error);
        assert_non_null(strstr(error_message(error), "the file is cut"));
        error_free(error);
    }
}

TEST(a_damaged_file_is_refused_by_name_or_usable)
{
    static const char replacements[] = "0199x-,:= %#@\n\0\xff";
    unsigned short seed[3] = {4, 5, 6};
    struct profile whole;
    assert_null(read_bytes(snapshot_text, strlen(snapshot_text), &whole));
    for (int round = 0; round < 3000; round++) {
        char text[sizeof(snapshot_text)];
        memcpy(text, snapshot_text, sizeof(text));
        for (int i = 0; i < 3; i++)
            text[nrand48(seed) % sizeof(text)] = replacements[nrand48(seed) % sizeof(replacements)];
        struct profile profile;
        struct error *error = read_bytes(text, sizeof(text) - 1, &profile);
        if (error) {
            assert_memory_equal(error_message(error), "test:", 5);
            error_free(error);
            continue;
        }
        struct ranking ranking;
        assert_null(ranking_make(&whole, &profile, NULL, (struct grouping){0}, &ranking));
        assert_null(merge_subtract(&profile, &whole));
        assert_int_equal(profile_total(&profile, profile.default_type), ranking.total.value);
        ranking_free(&ranking);
        profile_free(&profile);
    }
    profile_free(&whole);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_the_process),
        cmocka_unit_test(reads_the_sites),
        cmocka_unit_test(no_cut_file_passes_for_whole),
        cmocka_unit_test(a_damaged_file_is_refused_by_name_or_usable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
