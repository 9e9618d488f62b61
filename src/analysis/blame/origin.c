#include "analysis/blame/origin.h"

#include <ctype.h>

#include "common/system_library.h"
#include "profile/runtimes/runtimes.h"
#include "util/text.h"

/* Each list is patterns for text_matches. */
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
    "*/vendor/*", "*/third_party/*", "*/_deps/*"};

/* Besides those that system_library_of knows. */
static const char *const runtime_modules[] = {"libdl.so*",    "libstdc++*",   "libc++*",
                                              "libgcc_s*",    "libstd-*.so",  "libjemalloc*",
                                              "libtcmalloc*", "libmimalloc*", "libheapsamp*"};

static const char *const runtime_sources[] = {"*/include/c++/*",       "/rustc/*",
                                              "/rust/deps/*",          "*/rustc-*/library/*",
                                              "*/rust/library/*",      "library/*/src/*.rs",
                                              "*/zig*/std/*.zig",      "*/lib/std/*.zig",
                                              "*/src/jemalloc.c",      "*/src/jemalloc_cpp.cpp",
                                              "*/jemalloc/internal/*", "*/jemalloc/src/*",
                                              "*/mimalloc/src/*"};

/* Valgrind gives a file without its folder, and an inlined function without its namespace. These
 * are the headers of libstdc++ that allocate. */
static const char *const runtime_headers[] = {
    "stl_*.h",           "*.tcc",           "new_allocator.h",
    "allocator.h",       "alloc_traits.h",  "allocated_ptr.h",
    "basic_string.h",    "hashtable.h",     "hashtable_policy.h",
    "unordered_map.h",   "unordered_set.h", "shared_ptr.h",
    "shared_ptr_base.h", "unique_ptr.h",    "std_function.h",
    "forward_list.h"};

/* Templates are compiled into the user's module, so without debug information only the name is
 * left. C and C++ reserve the first two; `core` and `alloc` are reserved in Rust alone. */
static const char *const template_names[] = {"std::*", "__*", "boost::*", "absl::*"};
static const char *const rust_names[] = {"std::*", "core::*", "alloc::*", "hashbrown::*"};

/* These stand in for the allocator, or come before main, wherever they are defined. */
static const char *const runtime_functions[] = {
    "operator new*", "*GlobalAlloc>::*", "__rust_*",   "__rg_*",      "*::__rust_*",
    "_start",        "malloc",           "calloc",     "realloc",     "je_*",
    "_rjem_*",       "fallback_impl<*",  "mi_*alloc*", "_mi_*alloc*", "arrow_mi_*",
    "tc_*alloc*",    "tc_new*",          "tcmalloc::*"};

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
        return TEXT_LIST_MATCHES(rust_names, name);
    const char *type = name + strspn(name, "<&*[(");
    type += text_starts_with(type, "mut ") || text_starts_with(type, "dyn ") ? strlen("mut ") : 0;
    const char *end = type + strcspn(type, " >:");
    if (*end == ':')
        return TEXT_LIST_MATCHES(rust_names, type);
    return !text_starts_with(end, " as ") || TEXT_LIST_MATCHES(rust_names, end + strlen(" as "));
}

static bool is_runtime(const struct frame *frame)
{
    if (frame->language != LANGUAGE_NATIVE)
        return false;
    if (TEXT_LIST_MATCHES(runtime_functions, frame->function) ||
        runtime_is_interpreter(frame->module) || system_library_of(frame->module) ||
        (frame->module && TEXT_LIST_MATCHES(runtime_modules, text_basename(frame->module))))
        return true;
    if (frame->file && (frame->module || strchr(frame->file, '/')))
        return TEXT_LIST_MATCHES(runtime_sources, frame->file);
    return TEXT_LIST_MATCHES(runtime_headers, frame->file) ||
           TEXT_LIST_MATCHES(template_names, frame->function) ||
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

static bool matches_frame(const struct text_list *patterns, const struct frame *frame)
{
    for (size_t i = 0; i < patterns->count; i++)
        if (matches_path(patterns->items[i], frame->file) ||
            matches_path(patterns->items[i], frame->module))
            return true;
    return false;
}

bool origin_is_claimed(const struct frame *frame, const struct origin_rules *rules)
{
    return rules && matches_frame(&rules->own, frame);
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

static enum origin origin_of_script(const struct frame *frame)
{
    const enum script_source source = runtime_scripts(frame->language)->source_of(frame);
    return source == SCRIPT_STANDARD ? ORIGIN_RUNTIME
           : source == SCRIPT_GENERATED || TEXT_LIST_MATCHES(installed_paths, frame->file)
               ? ORIGIN_LIBRARY
               : ORIGIN_OWN;
}

enum origin origin_of(const struct frame *frame, const char *program,
                      const struct origin_rules *rules)
{
    if (is_runtime(frame) || (frame->module && strcmp(frame->module, "[vdso]") == 0))
        return ORIGIN_RUNTIME;
    if (rules && matches_frame(&rules->library, frame))
        return ORIGIN_LIBRARY;
    if (origin_is_claimed(frame, rules))
        return ORIGIN_OWN;
    if (frame->language != LANGUAGE_NATIVE)
        return origin_of_script(frame);
    if (runtime_is_standard_module(frame->module))
        return ORIGIN_RUNTIME;
    if (TEXT_LIST_MATCHES(installed_paths, frame->file) || (frame->unresolved && !frame->module))
        return ORIGIN_LIBRARY;
    if (!TEXT_LIST_MATCHES(installed_paths, frame->module))
        return ORIGIN_OWN;
    bool is_program =
        origin_is_in_executable(frame) ||
        (TEXT_LIST_MATCHES(installed_paths, program) && is_named_after(frame->module, program));
    return is_program ? ORIGIN_INSTALLED : ORIGIN_LIBRARY;
}

bool origin_is_library(const struct frame *frame)
{
    return origin_of(frame, NULL, NULL) <= ORIGIN_LIBRARY;
}
