#include "analysis/blame/frame_names.h"

#include <ctype.h>

#include "util/cursor.h"
#include "util/text.h"

/* Each list is patterns separated by spaces. */
static const char library_functions[] =
    /* libc, for programs that link it statically or inline its fortified forms. */
    "malloc calloc realloc reallocarray *memalign aligned_alloc valloc pvalloc mmap mmap64 mremap "
    "sbrk strdup strndup wcsdup asprintf vasprintf getline getdelim __strdup __strndup __getdelim "
    "__*asprintf* __libc_* __GI_* _IO_* _obstack_* fopen fopen64 fdopen open_memstream "
    /* Allocators. */
    "mallocx rallocx je_* _rjem_* tc_* tcmalloc::* mi_*alloc* mi_new* heapsamp_record_alloc "
    /* C++ and Rust. */
    "std::* __gnu_cxx::* __cxa_* __cxxabiv1::* absl::*container_internal::* boost::container::* "
    "boost::unordered::* llvm::SmallVector* llvm::allocate_buffer llvm::safe_*alloc "
    "alloc::* core::* hashbrown::* indexmap::* smallvec::* __rust_* __rdl_* __rg_* __rustc::* "
    /* Zig. */
    "heap.* mem.Allocator.* array_list.* hash_map.* array_hash_map.* multi_array_list.* "
    "fmt.allocPrint* "
    /* The wrappers of well-known programs and libraries. */
    "xmalloc xcalloc xrealloc xreallocarray xzalloc xnmalloc x2realloc x2nrealloc xpalloc xstrdup "
    "xstrndup xmemdup xasprintf xvasprintf xmallocz emalloc ecalloc erealloc estrdup _emalloc* "
    "zmalloc* zcalloc* zrealloc* ztrymalloc* ztrycalloc* ztryrealloc* zstrdup valkey_*alloc "
    "sdsnew* _sdsnewlen sdsdup sdsempty sdscat* sdsMakeRoom* _sdsMakeRoomFor sdsgrowzero sdsResize "
    "sdsRemoveFreeSpace sdssplit* "
    "g_malloc* g_realloc* g_try_*alloc* g_slice_* g_strdup* g_strndup g_memdup* "
    "PyMem_* _PyMem_* PyObject_*alloc PyObject_Malloc _PyObject_*alloc _PyObject_Malloc "
    "_PyObject_New* _PyObject_GC_* PyType_GenericAlloc _PyType_AllocNoTrack "
    "ruby_x*alloc* objspace_x*alloc* Perl_safesys*alloc luaM_* "
    "CRYPTO_*alloc CRYPTO_str*dup sqlite3*Malloc* sqlite3*Realloc* sqlite3_*alloc* "
    "av_malloc* av_calloc av_realloc* uv__*alloc ngx_alloc ngx_calloc ngx_p*alloc* apr_p*alloc "
    "palloc palloc0 repalloc MemoryContextAlloc* AllocSetAlloc* jv_mem_*alloc*";

static const char library_modules[] =
    "libc.so* libc-2.* ld-linux* ld-2.* ld-musl* libpthread* libdl.so* libstdc++* libc++* "
    "libgcc_s* libglib-2.0* libjemalloc* libtcmalloc* libmimalloc* libheapsamp* libstd-*.so";

static const char library_files[] =
    "*/include/c++/* /rustc/*/library/* */rustlib/src/rust/library/* /rust/deps/* */zig*/std/*.zig "
    "*/lib/std/*.zig";

static bool is_listed(const char *list, const char *text)
{
    struct cursor rest = cursor_of(list);
    for (struct cursor word; !cursor_done(word = cursor_word(&rest));) {
        if (*word.at != '*' && *word.at != *text)
            continue; /* Rules out most of a long list cheaply. */
        char *pattern = memory_copy(word.at, cursor_size(word));
        bool matches = text_matches(pattern, text);
        free(pattern);
        if (matches)
            return true;
    }
    return false;
}

/* Rust's "<Type as Trait>::method" is the type's code, unless that is built in or generic. */
static bool is_library_method(const char *name)
{
    if (strstr(name, "GlobalAlloc"))
        return true;
    const char *type = name + strspn(name, "<&*[(");
    type += text_starts_with(type, "mut ") || text_starts_with(type, "dyn ") ? 4 : 0;
    if (is_listed(library_functions, type))
        return true;
    const char *end = type + strcspn(type, " >:");
    if (*end == ':')
        return false;
    return !text_starts_with(end, " as ") || is_listed(library_functions, end + strlen(" as "));
}

bool frame_names_library(const struct frame *frame)
{
    const char *name = frame->function;
    if ((frame->module && is_listed(library_modules, text_basename(frame->module))) ||
        (frame->file && is_listed(library_files, frame->file)))
        return true;
    if (*name == '<')
        return is_library_method(name);
    return text_starts_with(name, "operator new") || is_listed(library_functions, name);
}

bool frame_names_script_runtime(const struct frame *frame)
{
    return (frame->module && is_listed("node nodejs libnode.so*", text_basename(frame->module))) ||
           (frame->file && text_starts_with(frame->file, "node:")) ||
           (frame->unresolved && !frame->module) ||
           is_listed("Builtin:* BytecodeHandler:*", frame->function);
}

bool frame_names_script(const struct frame *frame)
{
    return frame->file && is_listed("*.js *.mjs *.cjs *.ts", frame->file);
}

static unsigned hints_of_word(const char *word)
{
    static const struct {
        const char *list;
        unsigned hint;
    } table[] = {
        {"*alloc *alloc0 *allocz allocate *strdup *strndup *memdup *memalign getmem",
         HINT_ALLOCATES},
        {"new xnew dup clone", HINT_CONSTRUCTS},
        {"make create copy duplicate construct mk", HINT_MAKES},
        {"push append grow reserve resize expand extend emplace", HINT_HOLDS},
        {"*dup *printf *string format getline getdelim", HINT_COPIES_TEXT},
    };
    unsigned hints = 0;
    for (size_t i = 0; i < COUNT_OF(table); i++)
        hints |= is_listed(table[i].list, word) ? table[i].hint : 0;
    return hints;
}

/* The last two parts of a qualified name, each without its template arguments. */
static void split_scopes(const char *name, struct cursor *scope, struct cursor *own)
{
    *scope = *own = (struct cursor){name, name};
    int depth = 0;
    for (const char *at = name; *at; at++) {
        if (!depth && at[0] == ':' && at[1] == ':') {
            *scope = *own;
            *own = (struct cursor){at + 2, at + 2};
            at++;
            continue;
        }
        depth += (*at == '<') - (*at == '>' && depth);
        if (!depth && own->end == at)
            own->end++;
    }
}

unsigned frame_names_hints(const char *function)
{
    struct cursor scope, name;
    split_scopes(function, &scope, &name);
    size_t size = cursor_size(name);
    if (size && size == cursor_size(scope) && memcmp(scope.at, name.at, size) == 0)
        return HINT_CONSTRUCTS;
    unsigned hints = 0;
    while (!cursor_done(name)) {
        char word[32] = "";
        size_t length = 0;
        for (; !cursor_done(name) && isalnum((uint8_t)*name.at); name.at++) {
            if (length && isupper((uint8_t)*name.at) && islower((uint8_t)name.at[-1]))
                break;
            if (length < sizeof(word) - 1)
                word[length++] = (char)tolower((uint8_t)*name.at);
        }
        name.at += !length;
        hints |= hints_of_word(word);
    }
    return hints;
}
