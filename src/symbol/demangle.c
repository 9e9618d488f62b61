#include "symbol/demangle.h"

#include <libiberty/demangle.h>
#include <stdlib.h>
#include <string.h>

#include "util/cursor.h"
#include "util/intern.h"
#include "util/text.h"

/* libiberty refuses names over 1 KiB, which templates often exceed, to protect its stack. This
 * length needs about 1 MiB of it. */
enum { LONGEST_MANGLED = 8192 };

static const char *demangle_cpp(const char *symbol, int options)
{
    char *text = strlen(symbol) <= LONGEST_MANGLED
                     ? cplus_demangle_v3(symbol, DMGL_NO_RECURSE_LIMIT | options)
                     : NULL;
    const char *name = intern_optional(text);
    free(text);
    return name;
}

/* Takes one of the escapes of Rust's legacy names, and returns what it stands for. */
static const char *take_rust_escape(struct cursor *text)
{
    static const char *const escapes[][2] = {{"..", "::"},  {"$SP$", "@"}, {"$BP$", "*"},
                                             {"$RF$", "&"}, {"$LT$", "<"}, {"$GT$", ">"},
                                             {"$LP$", "("}, {"$RP$", ")"}, {"$C$", ","}};
    for (size_t i = 0; i < COUNT_OF(escapes); i++)
        if (cursor_take(text, escapes[i][0]))
            return escapes[i][1];
    struct cursor rest = *text;
    uint64_t code;
    if (!cursor_take(&rest, "$u") || !cursor_hex(&rest, &code) || !cursor_take_byte(&rest, '$') ||
        code > UINT32_MAX)
        return NULL;
    const char *character = text_of_code_point(code);
    if (character)
        *text = rest;
    return character;
}

static bool drop_rust_hash(struct cursor *text)
{
    enum { DIGITS = 16 };
    const char *colon = memrchr(text->at, ':', cursor_size(*text));
    if (!colon || colon == text->at || !text_starts_with(colon - 1, "::h") ||
        strspn(colon + 2, "0123456789abcdef") != DIGITS ||
        (colon[2 + DIGITS] && colon[2 + DIGITS] != '.'))
        return false;
    text->end = colon - 1;
    return true;
}

/* A C++ demangler makes "_$LT$a..B$GT$::f::h0123456789abcdef" of a legacy Rust name, and
 * libiberty's own stops at a letter outside ASCII. NULL if the name is not of that kind. */
static const char *finish_rust(const char *name)
{
    struct cursor rest = cursor_of(name);
    bool is_rust = drop_rust_hash(&rest);
    if (!is_rust && !(strchr(name, '$') && strstr(name, "::")))
        return NULL;
    VECTOR(char) text = {0};
    while (!cursor_done(rest)) {
        /* A part cannot begin with an escape, so it gets an underscore first. */
        if (text_starts_with(rest.at, "_$") && (rest.at == name || rest.at[-1] == ':'))
            rest.at++;
        bool is_escape = *rest.at == '$';
        const char *plain = take_rust_escape(&rest);
        is_rust |= is_escape && plain;
        vector_append(&text, plain ?: rest.at, plain ? strlen(plain) : 1);
        rest.at += !plain;
    }
    const char *finished = is_rust && text.count ? intern_bytes(text.items, text.count) : NULL;
    vector_free(&text);
    return finished;
}

/* gfortran's "__mesh_MOD_refine" and flang's "_QMmeshPrefine". Both lower the names' case. */
static const char *demangle_fortran(const char *symbol)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyz0123456789_.";
    static const char *const marks[][2] = {{"__", "MOD_"}, {"_QM", "P"}};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        struct cursor rest = cursor_of(symbol);
        if (!cursor_take(&rest, marks[i][0]))
            continue;
        struct cursor module = {rest.at, rest.at + strspn(rest.at, letters)};
        rest.at = module.end;
        if ((i || cursor_drop_suffix(&module, "_")) && !cursor_done(module) &&
            cursor_take(&rest, marks[i][1]) && !cursor_done(rest))
            return intern_format("%.*s::%s", (int)cursor_size(module), module.at, rest.at);
    }
    return NULL;
}

/* Mach-O, and so DTrace on macOS, adds an underscore. */
static const char *without_prefix(const char *symbol)
{
    return symbol + text_starts_with(symbol, "__Z");
}

const char *demangle_mangled(const char *symbol)
{
    symbol = without_prefix(symbol);
    if (!text_starts_with(symbol, "_Z") && !text_starts_with(symbol, "_R"))
        return demangle_fortran(symbol);
    /* Rust's legacy names are also valid C++ names, so it goes first. */
    char *text = rust_demangle(symbol, DMGL_NO_OPTS);
    const char *name = intern_optional(text) ?: demangle_cpp(symbol, DMGL_NO_OPTS);
    free(text);
    return name ? finish_rust(name) ?: name : NULL;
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

static const char *without_copy_suffix(const char *symbol)
{
    const char *end = *symbol ? strchrnul(symbol + 1, '.') : symbol;
    while (*end && !is_copy_suffix(end))
        end = strchrnul(end + 1, '.');
    return intern_bytes(symbol, end - symbol);
}

const char *demangle_any(const char *symbol)
{
    const char *plain = without_copy_suffix(symbol);
    return demangle_mangled(plain) ?: plain;
}

const char *demangle_parameters(const char *symbol)
{
    symbol = without_prefix(symbol);
    if (!text_starts_with(symbol, "_Z"))
        return NULL;
    /* A C++ name has no dot or @ of its own. */
    symbol = intern_bytes(symbol, strcspn(symbol, ".@"));
    const char *name = demangle_cpp(symbol, DMGL_NO_OPTS);
    const char *whole = name ? demangle_cpp(symbol, DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP) : NULL;
    return whole && text_starts_with(whole, name) ? intern_optional(whole + strlen(name)) : NULL;
}

static bool demangle_frame(struct frame *frame)
{
    const char *name = demangle_mangled(frame->function) ?: finish_rust(frame->function);
    if (name) {
        frame->symbol = frame->symbol ?: frame->function;
        frame->function = name;
    }
    /* Other tools may leave them in the name. */
    const char *parameters = frame->symbol ? demangle_parameters(frame->symbol) : NULL;
    frame->parameters =
        parameters && !text_ends_with(frame->function, parameters) ? parameters : NULL;
    return name || frame->parameters;
}

void demangle_profile(struct profile *profile)
{
    struct frame_list frames = {0};
    for (size_t i = 0; i < profile->locations.count; i++) {
        const struct location *location = &profile->locations.items[i];
        frames.count = 0;
        vector_append(&frames, location->frames, location->frame_count);
        bool changed = false;
        for (size_t j = 0; j < frames.count; j++)
            changed |= demangle_frame(&frames.items[j]);
        if (changed)
            profile_set_frames(profile, i, frames.items, frames.count);
    }
    vector_free(&frames);
}
