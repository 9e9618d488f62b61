#include "analysis/blame/origin.h"

#include <ctype.h>

#include "profile/python_frames.h"
#include "util/text.h"

/* Each list is patterns for text_matches, and ends with NULL. */
static const char *const installed_paths[] = {
    /* The system's. */
    "/bin/*", "/sbin/*", "/lib/*", "/lib64/*", "/usr/bin/*", "/usr/sbin/*", "/usr/lib*",
    "/usr/include/*", "/usr/share/*", "/usr/local/bin/*", "/usr/local/sbin/*", "/usr/local/lib*",
    "/usr/local/include/*", "/usr/*-linux-gnu/*", "/nix/store/*", "/snap/*",
    /* Package managers'. */
    "*/site-packages/*", "*/dist-packages/*", "*/lib/python*/*", "*/include/python3*/*",
    "*/node_modules/*", "node:*", "*cargo/registry/*", "*cargo/git/*", "*/pkg/mod/*", "*/.conan*/*",
    "*/vcpkg_installed/*", "*conda*/lib/*", "*conda*/include/*", "*mamba*/lib/*",
    "*mamba*/include/*",
    /* Copies inside a project. */
    "*/vendor/*", "*/third_party/*", "*/_deps/*", NULL};

static const char *const runtime_modules[] = {
    "libc.so*",     "libc-2.*",     "ld-linux*",    "ld-2.*",    "ld-musl*",    "libpthread*",
    "libdl.so*",    "libstdc++*",   "libc++*",      "libgcc_s*", "libstd-*.so", "libjemalloc*",
    "libtcmalloc*", "libmimalloc*", "libheapsamp*", NULL};

static const char *const runtime_sources[] = {
    "*/include/c++/*",     "/rustc/*",         "/rust/deps/*",
    "*/rustc-*/library/*", "*/rust/library/*", "library/*/src/*.rs",
    "*/zig*/std/*.zig",    "*/lib/std/*.zig",  NULL};

/* Templates are compiled into the user's module, so without debug information only the name is
 * left. C and C++ reserve the first two; `core` and `alloc` are reserved in Rust alone. */
static const char *const template_names[] = {"std::*", "__*", "boost::*", "absl::*", NULL};
static const char *const rust_names[] = {"std::*", "core::*", "alloc::*", "hashbrown::*", NULL};

/* These stand in for the allocator, or come before main, wherever they are defined. */
static const char *const runtime_functions[] = {
    "operator new*", "*GlobalAlloc>::*", "__rust_*", "__rg_*", "*::__rust_*", "_start", NULL};

/* Python's standard library is what lies in its folder, but for the packages installed there. */
static const char *const python_folders[] = {"*/lib/python3*/*", "*/lib64/python3*/*", "<frozen *>",
                                             NULL};
static const char *const python_packages[] = {"*/site-packages/*", "*/dist-packages/*", NULL};

/* Code that has no file was made by a library, unless it was typed.
 */
static const char *const python_prompts[] = {"<stdin>", "<stdin-*>", "<python-input-*>",
                                             "<ipython-input-*>", NULL};

static bool is_listed(const char *const *patterns, const char *text)
{
    for (; text && *patterns; patterns++)
        if (text_matches(*patterns, text))
            return true;
    return false;
}

/* A profile that keeps no linker's names may be of Rust too. */
static bool may_be_rust(const struct frame *frame)
{
    if (!frame->symbol)
        return !frame->module;
    return text_starts_with(frame->symbol, "_R") || text_matches("_ZN*17h*E*", frame->symbol);
}

/* "<Type as Trait>::method" is the type's code, unless the type is built in or generic. */
static bool is_standard_rust(const char *name)
{
    if (*name != '<')
        return is_listed(rust_names, name);
    const char *type = name + strspn(name, "<&*[(");
    type += text_starts_with(type, "mut ") || text_starts_with(type, "dyn ") ? strlen("mut ") : 0;
    const char *end = type + strcspn(type, " >:");
    if (*end == ':')
        return is_listed(rust_names, type);
    return !text_starts_with(end, " as ") || is_listed(rust_names, end + strlen(" as "));
}

static bool is_runtime(const struct frame *frame)
{
    if (frame->language == LANGUAGE_PYTHON)
        return false;
    if (is_listed(runtime_functions, frame->function) ||
        python_frames_is_interpreter(frame->module) ||
        (frame->module && is_listed(runtime_modules, text_basename(frame->module))))
        return true;
    if (frame->file)
        return is_listed(runtime_sources, frame->file);
    return is_listed(template_names, frame->function) ||
           (may_be_rust(frame) && is_standard_rust(frame->function));
}

/* A pattern matches whole parts of the path, and may leave out a file's endings. */
static bool matches_path(const char *pattern, const char *path)
{
    if (!path)
        return false;
    char *rooted = memory_format("%s%s/", *path == '/' ? "" : "/", path);
    int length = (int)strlen(pattern) - text_ends_with(pattern, "/");
    bool matches = false;
    for (const char *next = "/."; *next && !matches; next++) {
        char *whole =
            memory_format("%s%.*s%c*", *pattern == '/' ? "" : "*/", length, pattern, *next);
        matches = text_matches(whole, rooted);
        free(whole);
    }
    free(rooted);
    return matches;
}

static bool matches_frame(const char *const *patterns, size_t count, const struct frame *frame)
{
    for (size_t i = 0; i < count; i++)
        if (matches_path(patterns[i], frame->file) || matches_path(patterns[i], frame->module))
            return true;
    return false;
}

bool origin_is_claimed(const struct frame *frame, const struct origin_rules *rules)
{
    return rules && matches_frame(rules->own.items, rules->own.count, frame);
}

bool origin_is_in_executable(const struct frame *frame)
{
    const char *name = frame->module ? text_basename(frame->module) : NULL;
    return name && !strstr(name, ".so") && !text_ends_with(name, ".node") && *name != '[';
}

bool origin_is_main(const struct frame *frame)
{
    const char *name = frame->function ?: "", *colon = strrchr(name, ':');
    return strcmp(colon ? colon + 1 : name, "main") == 0;
}

/* Many an installed NAME is only a launcher for its libNAME. */
static bool is_named_after(const char *library, const char *program)
{
    library = text_basename(library);
    program = text_basename(program);
    size_t length = 0;
    while (isalpha((unsigned char)program[length]))
        length++;
    if (!length || !text_starts_with(library, "lib"))
        return false;
    library += strlen("lib");
    return strncmp(library, program, length) == 0 && !isalpha((unsigned char)library[length]);
}

static bool is_standard_python(const char *path)
{
    return is_listed(python_folders, path) && !is_listed(python_packages, path);
}

/* What pip puts in an environment's bin only calls an installed package. */
static bool is_python_launcher(const struct frame *frame)
{
    const char *name = text_basename(frame->file);
    return strcmp(frame->function, "<module>") == 0 && !text_ends_with(name, ".py") &&
           name - frame->file >= 4 && text_starts_with(name - 4, "bin/");
}

/* The methods of dataclasses and named tuples have no file, and no class in their names. */
static bool is_generated_method(const struct frame *frame)
{
    return strcmp(frame->file, "<string>") == 0 &&
           (text_starts_with(frame->function, "__") || strcmp(frame->function, "<lambda>") == 0);
}

static enum origin origin_of_python(const struct frame *frame)
{
    if (!frame->file || is_standard_python(frame->file) || is_generated_method(frame))
        return ORIGIN_RUNTIME;
    bool is_generated = *frame->file == '<' && !is_listed(python_prompts, frame->file);
    return is_generated || is_listed(installed_paths, frame->file) || is_python_launcher(frame)
               ? ORIGIN_LIBRARY
               : ORIGIN_OWN;
}

enum origin origin_of(const struct frame *frame, const char *program,
                      const struct origin_rules *rules)
{
    if (is_runtime(frame) || (frame->module && strcmp(frame->module, "[vdso]") == 0))
        return ORIGIN_RUNTIME;
    if (rules && matches_frame(rules->library.items, rules->library.count, frame))
        return ORIGIN_LIBRARY;
    if (origin_is_claimed(frame, rules))
        return ORIGIN_OWN;
    if (frame->language == LANGUAGE_PYTHON)
        return origin_of_python(frame);
    /* The standard library's extension modules lie in its folder too. */
    if (is_standard_python(frame->module))
        return ORIGIN_RUNTIME;
    if (is_listed(installed_paths, frame->file) || (frame->unresolved && !frame->module))
        return ORIGIN_LIBRARY;
    if (!is_listed(installed_paths, frame->module))
        return ORIGIN_OWN;
    bool is_program = origin_is_in_executable(frame) || (is_listed(installed_paths, program) &&
                                                         is_named_after(frame->module, program));
    return is_program ? ORIGIN_INSTALLED : ORIGIN_LIBRARY;
}

bool origin_is_library(const struct frame *frame)
{
    return origin_of(frame, NULL, NULL) <= ORIGIN_LIBRARY;
}
