/* Reads whatever the function that $DETECT names accepts, then filters and writes it. What was
 * written must read back. */
#include <dlfcn.h>

#include "codec/codec.h"
#include "profile/allocator_frames.h"
#include "profile/drop_frames.h"
#include "profile/filter.h"
#include "symbol/demangle.h"
#include "util/intern.h"

static bool (*detect)(struct cursor head);

int LLVMFuzzerInitialize(int *count __attribute__((unused)), char ***words __attribute__((unused)))
{
    detect = (bool (*)(struct cursor))dlsym(RTLD_DEFAULT, getenv("DETECT") ?: "heap_detect");
    if (!detect)
        abort();
    return 0;
}

static void check_written(const struct profile *profile, const char *text, size_t size)
{
    struct profile copy;
    struct error *error =
        codec_read(&(struct input){.name = "copy", .bytes = {text, text + size}}, &copy);
    if (error ? !strstr(error_message(error), "limit")
              : profile_total(&copy, 0) != profile_total(profile, profile->default_type))
        abort();
    error_free(error);
    profile_free(&copy);
}

static void write_as(const char *format, const struct profile *profile)
{
    const struct codec *codec;
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    if (!stream || codec_choose_writer(format, "", &codec))
        abort();
    struct error *error = codec->write(profile, profile->default_type, stream);
    fclose(stream);
    if (!error && strcmp(format, "heapprofile") == 0)
        check_written(profile, text, size);
    error_free(error);
    free(text);
}

int LLVMFuzzerTestOneInput(const char *bytes, size_t size)
{
    static const char *const formats[] = {"pprof", "folded", "heapprofile", "cpuprofile"};
    struct input input = {.name = "input", .bytes = {bytes, bytes + size}};
    if (!detect(input.bytes))
        return 0;
    struct profile profile;
    struct error *error = codec_read(&input, &profile);
    if (!error) {
        demangle_profile(&profile);
        drop_frames_apply(&profile);
        allocator_frames_drop(&profile);
        filter_apply(&(struct filter){.short_stacks = 1, .unresolved = 1}, &profile);
        write_as(formats[size % COUNT_OF(formats)], &profile);
    }
    error_free(error);
    profile_free(&profile);
    intern_reset();
    return 0;
}
