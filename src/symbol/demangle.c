#include "symbol/demangle.h"

#include <libiberty/demangle.h>
#include <stdlib.h>
#include <string.h>

#include "util/intern.h"
#include "util/text.h"

/* libiberty refuses names over 1 KiB, which templates often exceed, to protect its stack. This
 * length needs about 1 MiB of it. */
enum { LONGEST_MANGLED = 8192 };

const char *demangle_mangled(const char *symbol)
{
    if (!text_starts_with(symbol, "_Z") && !text_starts_with(symbol, "_R"))
        return NULL;
    /* Rust's legacy names are also valid C++ names, so it goes first. */
    char *text = rust_demangle(symbol, DMGL_NO_OPTS);
    if (!text && strlen(symbol) <= LONGEST_MANGLED)
        text = cplus_demangle_v3(symbol, DMGL_NO_RECURSE_LIMIT);
    const char *name = intern_optional(text);
    free(text);
    return name;
}

static bool is_copy_suffix(const char *dot)
{
    static const char *const kinds[] = {".cold",     ".part",       ".isra", ".constprop",
                                        ".lto_priv", ".localalias", ".llvm", ".__uniq"};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (!text_starts_with(dot, kinds[i]))
            continue;
        /* Zig and Go have dots in ordinary names, such as "list.partition". */
        const char *rest = dot + strlen(kinds[i]);
        return !*rest || (rest[0] == '.' && rest[1] >= '0' && rest[1] <= '9');
    }
    return false;
}

const char *demangle_any(const char *symbol)
{
    const char *end = *symbol ? strchrnul(symbol + 1, '.') : symbol;
    while (*end && !is_copy_suffix(end))
        end = strchrnul(end + 1, '.');
    const char *plain = intern_bytes(symbol, end - symbol);
    return demangle_mangled(plain) ?: plain;
}

void demangle_profile(struct profile *profile)
{
    struct frame_list frames = {0};
    for (size_t i = 0; i < profile->locations.count; i++) {
        const struct location *location = &profile->locations.items[i];
        frames.count = 0;
        vector_append(&frames, location->frames, location->frame_count);
        bool changed = false;
        for (size_t j = 0; j < frames.count; j++) {
            struct frame *frame = &frames.items[j];
            const char *name = *frame->function == '_' ? demangle_mangled(frame->function) : NULL;
            if (!name)
                continue;
            frame->symbol = frame->function;
            frame->function = name;
            changed = true;
        }
        if (changed)
            profile_set_frames(profile, i, frames.items, frames.count);
    }
    vector_free(&frames);
}
