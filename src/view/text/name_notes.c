#include "view/text/name_notes.h"

#include "analysis/blame/origin.h"
#include "util/intern.h"
#include "util/text.h"

/* More would bury the table. */
enum { MOST_NOTES = 5 };

/* The first of each cause in each module, in the order of the rows. */
static VECTOR(const struct name_gap *) noted;

static bool is_installed(const char *path)
{
    return text_starts_with(path, "/lib") ||
           (text_starts_with(path, "/usr/") && !text_starts_with(path, "/usr/local/") &&
            !text_starts_with(path, "/usr/src/"));
}

static void note(const struct name_gap *gap)
{
    for (size_t i = 0; i < noted.count; i++) {
        const struct name_gap *known = noted.items[i];
        if (known->module == gap->module && known->cause == gap->cause &&
            (gap->cause != GAP_FOLDED || known->detail == gap->detail))
            return;
    }
    if (noted.count <= MOST_NOTES)
        vector_push(&noted, gap);
}

/* These have no DWARF in any build: the C runtime's, and the main that rustc writes. */
static bool is_entry_point(const struct frame *frames, size_t index)
{
    const char *name = frames[index].function;
    return strcmp(name, "_start") == 0 ||
           (strcmp(name, "main") == 0 &&
            (!index || text_starts_with(frames[index - 1].function, "std::rt::")));
}

void name_notes_add(const struct frame *frames, size_t count, size_t blamed)
{
    bool has_gap = false;
    for (size_t i = 0; i < count; i++)
        has_gap |= frames[i].gap != NULL;
    if (!has_gap)
        return;
    if (blamed == NAME_NOTES_NO_BLAME)
        for (blamed = 0; blamed < count && origin_is_library(&frames[blamed]);)
            blamed++;
    for (size_t i = blamed; i < count; i++) {
        const struct name_gap *gap = frames[i].gap;
        /* What the runtime allocates for itself is in every program, and needs no name. */
        if (!gap ||
            origin_of(&frames[i], NULL, NULL) <= (i > blamed ? ORIGIN_LIBRARY : ORIGIN_RUNTIME))
            continue;
        if (gap->cause != GAP_NOT_COVERED || (i == blamed && !is_entry_point(frames, i)))
            note(gap);
    }
}

void name_notes_add_profile(const struct profile *profile)
{
    struct frame_list frames = {0};
    /* Stacks share most of their locations, and each needs judging only once. */
    bool *judged = memory_zeroed(profile->locations.count, sizeof(*judged));
    for (const struct sample *sample = profile->samples.items;
         sample && sample < profile->samples.items + profile->samples.count; sample++)
        for (size_t level = 0; level < sample->depth; level++) {
            if (judged[sample->stack[level]])
                continue;
            judged[sample->stack[level]] = true;
            frames.count = 0;
            profile_location_frames(profile, sample->stack[level], &frames);
            name_notes_add(frames.items, frames.count, NAME_NOTES_NO_BLAME);
        }
    free(judged);
    vector_free(&frames);
}

static const char *remedy_for_stripped(const struct name_gap *gap, const char *package)
{
    const char *file = gap->build_id ? intern_format("its debug file (build ID %s)", gap->build_id)
                                     : "its debug file";
    if (!package && !is_installed(gap->module))
        return intern_format("build it with -g%s, or pass --binary-dir with %s",
                             gap->has_symbols ? "" : " and do not strip it", file);
    return intern_format("install %s, set DEBUGINFOD_URLS, or pass --binary-dir with %s",
                         package ? intern_format("%s-dbgsym or %s-dbg", package, package)
                                 : "its debug package",
                         file);
}

static const char *sentence(const struct name_gap *gap, const char *package)
{
    const char *module = gap->module, *detail = gap->detail;
    const char *effect = gap->has_symbols ? "so its frames have no lines or inlined calls"
                                          : "so most of its frames have no names";
    switch (gap->cause) {
    case GAP_NO_DEBUG_INFO:
        return intern_format("%s %s, %s; %s", module,
                             gap->has_symbols ? "has no debug information" : "is stripped", effect,
                             remedy_for_stripped(gap, package));
    case GAP_NOT_COVERED:
        return intern_format("part of %s has no debug information, so some frames have no lines; "
                             "build all of it with -g",
                             module);
    case GAP_UNREADABLE:
        return intern_format("the debug information of %s cannot be read (%s), %s; pass "
                             "--binary-dir with a sound copy",
                             module, detail, effect);
    case GAP_NO_SUPPLEMENT:
        return intern_format("part of the debug information of %s is in the dwz file %s, which is "
                             "missing, %s; pass --binary-dir with a copy",
                             module, detail, effect);
    case GAP_WRONG_SUPPLEMENT:
        return intern_format("the dwz file %s does not have the build ID that %s asks for, %s; "
                             "pass --binary-dir with the right one",
                             detail, module, effect);
    case GAP_NO_SPLIT_UNIT:
        return intern_format(
            "%s was built with split DWARF, and no usable %s or %s.dwp was found, %s; "
            "put either beside it, or the .dwp in a --binary-dir",
            module, detail, text_basename(module), effect);
    case GAP_WRONG_PACKAGE:
        return intern_format("%s is incomplete or from another build than %s, %s; pass "
                             "--binary-dir with the right .dwp",
                             detail, module, effect);
    case GAP_NO_PACKAGE_READER:
        return intern_format("the split DWARF of %s is in %s, which cannot be read, %s; install "
                             "llvm-symbolizer (package llvm), or libdw 0.191 or later",
                             module, detail, effect);
    case GAP_FOLDED:
        return intern_format("in %s, identical functions were folded into one, so a frame named "
                             "after one of these may be any of them: %s; to tell them apart, build "
                             "without --icf or the compiler's merging",
                             module, detail);
    }
    return "";
}

const char *name_notes_text(size_t index)
{
    return index < noted.count ? sentence(noted.items[index], NULL) : NULL;
}

void name_notes_print(const char *(*package_of)(const char *path))
{
    for (size_t i = 0; i < noted.count && i < MOST_NOTES; i++) {
        const struct name_gap *gap = noted.items[i];
        bool wants_package = gap->cause == GAP_NO_DEBUG_INFO && is_installed(gap->module);
        error_warn("%s", sentence(gap, wants_package ? package_of(gap->module) : NULL));
    }
    if (noted.count > MOST_NOTES)
        error_warn("more names are missing or in doubt");
    vector_free(&noted);
}
