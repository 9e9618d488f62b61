/* Every function of glibc, jemalloc, mimalloc and tcmalloc that makes, resizes or frees a block.
 * C++'s operators are in loader/operator_list.h. A list takes one macro for each kind of row, and
 * the kinds are those of the hooks in recording/allocation.h:
 *
 *   ALLOCATES(name, arguments, size)              returns a new block
 *   STORES(name, arguments)                       returns 0, and a block of `size` in `*out`
 *   RESIZES(name, arguments, size, was_freed)     returns the successor of `block`
 *   FREES(name, arguments)                        frees `block`
 *   REPORTS(name, arguments, type, old, made, size)    only its result tells what it did */
#pragma once

#include <stddef.h>
#include <string.h>

/* clang-format off */

/* The shim exports these. */
#define STANDARD_ENTRIES(ALLOCATES, STORES, RESIZES, FREES, REPORTS)                               \
    ENTRIES_LIKE_MALLOC(, ALLOCATES, RESIZES, FREES)                                               \
    ALLOCATES(aligned_alloc, (alignment, size), size)                                              \
    STORES(posix_memalign, (out, alignment, size))

/* Programs test whether these exist to learn which allocator they have, so it must not. */
#define PRIVATE_ENTRIES(ALLOCATES, STORES, RESIZES, FREES, REPORTS)                                \
    ENTRIES_LIKE_MALLOC(__libc_, ALLOCATES, RESIZES, FREES)                                        \
    STORES(__posix_memalign, (out, alignment, size))                                               \
    FREES(cfree, (block))                                                                          \
    FREES(__libc_cfree, (block))                                                                   \
    FREES(free_sized, (block, size))                                                               \
    FREES(free_aligned_sized, (block, alignment, size))                                            \
    JEMALLOC_ENTRIES(, ALLOCATES, RESIZES, FREES, REPORTS)                                         \
    JEMALLOC_ENTRIES(je_, ALLOCATES, RESIZES, FREES, REPORTS)                                      \
    ENTRIES_LIKE_MALLOC(je_, ALLOCATES, RESIZES, FREES)                                            \
    ALLOCATES(je_aligned_alloc, (alignment, size), size)                                           \
    STORES(je_posix_memalign, (out, alignment, size))                                              \
    FREES(je_free_sized, (block, size))                                                            \
    FREES(je_free_aligned_sized, (block, alignment, size))                                         \
    TCMALLOC_ENTRIES(ALLOCATES, STORES, RESIZES, FREES)                                            \
    MIMALLOC_ENTRIES(ALLOCATES, STORES, RESIZES, FREES, REPORTS)

#define ENTRIES_LIKE_MALLOC(prefix, ALLOCATES, RESIZES, FREES)                                     \
    ALLOCATES(prefix##malloc, (size), size)                                                        \
    ALLOCATES(prefix##calloc, (count, size), count * size)                                         \
    ALLOCATES(prefix##memalign, (alignment, size), size)                                           \
    ALLOCATES(prefix##valloc, (size), size)                                                        \
    ALLOCATES(prefix##pvalloc, (size), size)                                                       \
    RESIZES(prefix##realloc, (block, size), size, result || !size)                                 \
    FREES(prefix##free, (block))

#define JEMALLOC_ENTRIES(prefix, ALLOCATES, RESIZES, FREES, REPORTS)                               \
    ALLOCATES(prefix##mallocx, (size, flags), size)                                                \
    RESIZES(prefix##rallocx, (block, size, flags), size, result)                                   \
    REPORTS(prefix##xallocx, (block, size, extra, flags), size_t, block,                           \
            result < size ? NULL : block, result - size < extra ? result : size + extra)           \
    FREES(prefix##dallocx, (block, flags))                                                         \
    FREES(prefix##sdallocx, (block, size, flags))

#define TCMALLOC_ENTRIES(ALLOCATES, STORES, RESIZES, FREES)                                        \
    ENTRIES_LIKE_MALLOC(tc_, ALLOCATES, RESIZES, FREES)                                            \
    ALLOCATES(tc_malloc_skip_new_handler, (size), size)                                            \
    STORES(tc_posix_memalign, (out, alignment, size))                                              \
    FREES(tc_cfree, (block))                                                                       \
    FREES(tc_free_sized, (block, size))                                                            \
    FREES(tc_free_aligned_sized, (block, alignment, size))                                         \
    TCMALLOC_OPERATORS(tc_new, tc_delete, ALLOCATES, FREES)                                        \
    TCMALLOC_OPERATORS(tc_newarray, tc_deletearray, ALLOCATES, FREES)

#define TCMALLOC_OPERATORS(new, delete, ALLOCATES, FREES)                                          \
    ALLOCATES(new, (size), size)                                                                   \
    ALLOCATES(new##_nothrow, (size, tag), size)                                                    \
    ALLOCATES(new##_aligned, (size, alignment), size)                                              \
    ALLOCATES(new##_aligned_nothrow, (size, alignment, tag), size)                                 \
    FREES(delete, (block))                                                                         \
    FREES(delete##_nothrow, (block, tag))                                                          \
    FREES(delete##_sized, (block, size))                                                           \
    FREES(delete##_aligned, (block, alignment))                                                    \
    FREES(delete##_aligned_nothrow, (block, alignment, tag))                                       \
    FREES(delete##_sized_aligned, (block, size, alignment))

#define MIMALLOC_ENTRIES(ALLOCATES, STORES, RESIZES, FREES, REPORTS)                               \
    MIMALLOC_HEAP_ENTRIES(mi_, ENTRY_AS_IT_IS, ALLOCATES, RESIZES, REPORTS)                        \
    MIMALLOC_HEAP_ENTRIES(mi_heap_, ENTRY_WITH_HEAP, ALLOCATES, RESIZES, REPORTS)                  \
    ALLOCATES(mi_zalloc_small, (size), size)                                                       \
    ALLOCATES(mi_heap_zalloc_small, (heap, size), size)                                            \
    ALLOCATES(mi_theap_malloc, (heap, size), size)                                                 \
    ALLOCATES(mi_theap_zalloc, (heap, size), size)                                                 \
    ALLOCATES(mi_theap_calloc, (heap, count, size), count * size)                                  \
    ALLOCATES(mi_theap_malloc_small, (heap, size), size)                                           \
    ALLOCATES(mi_theap_zalloc_small, (heap, size), size)                                           \
    ALLOCATES(mi_theap_malloc_aligned, (heap, size, alignment), size)                              \
    RESIZES(mi_theap_realloc, (heap, block, size), size, result)                                   \
    ALLOCATES(mi_umalloc, (size, usable), size)                                                    \
    ALLOCATES(mi_ucalloc, (count, size, usable), count * size)                                     \
    ALLOCATES(mi_umalloc_small, (size, usable), size)                                              \
    ALLOCATES(mi_uzalloc_small, (size, usable), size)                                              \
    ALLOCATES(mi_umalloc_aligned, (size, alignment, usable), size)                                 \
    ALLOCATES(mi_uzalloc_aligned, (size, alignment, usable), size)                                 \
    RESIZES(mi_urealloc, (block, size, tag, usable), size, result)                                 \
    FREES(mi_ufree, (block, usable))                                                               \
    FREES(mi_free_small, (block))                                                                  \
    ALLOCATES(mi_valloc, (size), size)                                                             \
    ALLOCATES(mi_pvalloc, (size), size)                                                            \
    ALLOCATES(mi_memalign, (alignment, size), size)                                                \
    ALLOCATES(mi_aligned_alloc, (alignment, size), size)                                           \
    ALLOCATES(_aligned_malloc, (alignment, size), size)                                            \
    ALLOCATES(mi_new, (size), size)                                                                \
    ALLOCATES(mi_new_nothrow, (size), size)                                                        \
    ALLOCATES(mi_new_aligned, (size, alignment), size)                                             \
    ALLOCATES(mi_new_aligned_nothrow, (size, alignment), size)                                     \
    ALLOCATES(mi_new_n, (count, size), count * size)                                               \
    ALLOCATES(mi_heap_alloc_new, (heap, size), size)                                               \
    ALLOCATES(mi_heap_alloc_new_n, (heap, count, size), count * size)                              \
    STORES(mi_posix_memalign, (out, alignment, size))                                              \
    RESIZES(reallocf, (block, size), size, true)                                                   \
    RESIZES(mi_reallocarray, (block, count, size), count * size, result)                           \
    RESIZES(mi_aligned_recalloc, (block, count, size, alignment), count * size, result)            \
    RESIZES(mi_aligned_offset_recalloc, (block, count, size, alignment, offset), count * size,     \
            result)                                                                                \
    RESIZES(mi_new_realloc, (block, size), size, result)                                           \
    RESIZES(mi_new_reallocn, (block, count, size), count * size, result)                           \
    RESIZES(mi_expand, (block, size), size, result)                                                \
    RESIZES(mi__expand, (block, size), size, result)                                               \
    REPORTS(reallocarr, (out, count, size), int, out ? *out : NULL,                                \
            result || !out ? NULL : *out, count * size)                                            \
    REPORTS(mi_reallocarr, (out, count, size), int, out ? *out : NULL,                             \
            result || !out ? NULL : *out, count * size)                                            \
    REPORTS(mi_mbsdup, (text), char *, NULL, result, strlen(result) + 1)                           \
    REPORTS(mi_wcsdup, (text), void *, NULL, result, entry_utf16_size(result))                     \
    REPORTS(mi_dupenv_s, (out, tag, text), int, NULL, result ? NULL : *out, strlen(*out) + 1)      \
    FREES(mi_free, (block))                                                                        \
    FREES(mi_cfree, (block))                                                                       \
    FREES(vfree, (block))                                                                          \
    FREES(mi_free_size, (block, size))                                                             \
    FREES(mi_free_aligned, (block, alignment))                                                     \
    FREES(mi_free_size_aligned, (block, size, alignment))

/* Those that come with and without a heap as their first argument. */
#define MIMALLOC_HEAP_ENTRIES(prefix, WITH, ALLOCATES, RESIZES, REPORTS)                           \
    MIMALLOC_ALIGNED(ALLOCATES, prefix##malloc, WITH(size), size)                                  \
    MIMALLOC_ALIGNED(ALLOCATES, prefix##zalloc, WITH(size), size)                                  \
    MIMALLOC_ALIGNED(ALLOCATES, prefix##calloc, WITH(count, size), count * size)                   \
    MIMALLOC_ALIGNED(RESIZES, prefix##realloc, WITH(block, size), size, result)                    \
    MIMALLOC_ALIGNED(RESIZES, prefix##rezalloc, WITH(block, size), size, result)                   \
    MIMALLOC_ALIGNED(RESIZES, prefix##recalloc, WITH(block, count, size), count * size, result)    \
    ALLOCATES(prefix##malloc_small, WITH(size), size)                                              \
    ALLOCATES(prefix##mallocn, WITH(count, size), count * size)                                    \
    RESIZES(prefix##reallocn, WITH(block, count, size), count * size, result)                      \
    RESIZES(prefix##reallocf, WITH(block, size), size, true)                                       \
    REPORTS(prefix##strdup, WITH(text), char *, NULL, result, strlen(result) + 1)                  \
    REPORTS(prefix##strndup, WITH(text, size), char *, NULL, result, strlen(result) + 1)           \
    REPORTS(prefix##realpath, WITH(text, out), char *, NULL, out ? NULL : result,                  \
            strlen(result) + 1)

#define MIMALLOC_ALIGNED(KIND, name, arguments, ...)                                               \
    KIND(name, arguments, __VA_ARGS__)                                                             \
    KIND(name##_aligned, (ENTRY_SPREAD arguments, alignment), __VA_ARGS__)                         \
    KIND(name##_aligned_at, (ENTRY_SPREAD arguments, alignment, offset), __VA_ARGS__)

#define ENTRY_SPREAD(...) __VA_ARGS__
#define ENTRY_AS_IT_IS(...) (__VA_ARGS__)
#define ENTRY_WITH_HEAP(...) (heap, __VA_ARGS__)

/* `ENTRY_PARAMETERS arguments` declares a row's arguments. Each name has one type. */
#define ENTRY_PARAMETERS(...) (ENTRY_SEVENTH(__VA_ARGS__, ENTRY_6, ENTRY_5, ENTRY_4, ENTRY_3,      \
                                             ENTRY_2, ENTRY_1, )(__VA_ARGS__))
#define ENTRY_SEVENTH(a, b, c, d, e, f, seventh, ...) seventh
#define ENTRY_1(name) entry_##name##_type name
#define ENTRY_2(name, ...) ENTRY_1(name), ENTRY_1(__VA_ARGS__)
#define ENTRY_3(name, ...) ENTRY_1(name), ENTRY_2(__VA_ARGS__)
#define ENTRY_4(name, ...) ENTRY_1(name), ENTRY_3(__VA_ARGS__)
#define ENTRY_5(name, ...) ENTRY_1(name), ENTRY_4(__VA_ARGS__)
#define ENTRY_6(name, ...) ENTRY_1(name), ENTRY_5(__VA_ARGS__)

/* clang-format on */

typedef size_t entry_size_type, entry_count_type, entry_alignment_type, entry_offset_type,
    entry_extra_type, *entry_usable_type;
typedef void *entry_block_type, *entry_heap_type, *entry_tag_type, **entry_out_type;
typedef const char *entry_text_type;
typedef int entry_flags_type;

static inline size_t entry_utf16_size(const unsigned short *text)
{
    size_t length = 0;
    while (text[length])
        length++;
    return (length + 1) * sizeof *text;
}
