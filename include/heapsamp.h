/* heapsamp's C API. Link with -lheapsamp, or preload libheapsamp.so.
 * Every function may be called from any thread. */
#ifndef HEAPSAMP_H
#define HEAPSAMP_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* gperftools' five functions, as in its heap-profiler.h. */

/* Starts recording, with snapshots at <prefix>.NNNN.heap. Does nothing if already recording.
 * Numbering continues across HeapProfilerStop and HeapProfilerStart. */
void HeapProfilerStart(const char *prefix);

/* Discards what was recorded, and writes nothing. */
void HeapProfilerStop(void);

/* Writes a snapshot, and returns once the file is there. Does nothing when not recording.
 * `reason` may be NULL. */
void HeapProfilerDump(const char *reason);

int IsHeapProfilerRunning(void);

/* The text of a snapshot, for the caller to free. It is empty when not recording, and NULL only
 * when memory runs out. */
char *GetHeapProfile(void);

/* The library also has the functions of gperftools' profiler.h, for CPU profiles. Their
 * declarations are in heapsamp-profiler.h, so that this header can stand beside gperftools' own. */

/* Measures a region of code: the blocks that any thread allocates between its beginning and its
 * end. Regions may nest and overlap, and need no HEAPPROFILE. Failures give NULL or -1, and set
 * errno: ENOTSUP if the program's allocator is not seen, and ENODATA if blocks are missing. */
struct heapsamp_region;

/* Each error is three standard deviations of its estimate, and 0 if no block was passed over. */
struct heapsamp_usage {
    size_t peak_bytes, peak_error; /* The most that were live at once. */
    size_t left_bytes, left_error; /* Those that are still live. */
    size_t allocated_bytes, allocated_error;
};

/* Samples are at most `interval` bytes apart on average: 1 records every block, and 0 stands
 * for 4096. */
struct heapsamp_region *heapsamp_region_begin(size_t interval);

/* The figures so far, or as they were at the end. */
int heapsamp_region_usage(struct heapsamp_region *region, struct heapsamp_usage *usage);

/* `usage` may be NULL. */
int heapsamp_region_end(struct heapsamp_region *region, struct heapsamp_usage *usage);

/* Writes an ended region as a snapshot, in place of any file at `path`. */
int heapsamp_region_save(struct heapsamp_region *region, const char *path);

/* Ends it if need be. NULL is allowed. */
void heapsamp_region_free(struct heapsamp_region *region);

/* For pools and arenas: report each object that the pool hands out and takes back. Their rows are
 * marked kind=pool, and stand beside the row of the memory that the pool itself got from malloc.
 *
 * A program that uses only these two needs no library to link or run: the calls do nothing unless
 * libheapsamp.so is loaded. */
void heapsamp_record_alloc(const void *pointer, size_t size);
void heapsamp_record_free(const void *pointer);

#ifndef HEAPSAMP_BUILDING_LIBRARY

/* The address comes from the global offset table, because in code that is not position-independent
 * the linker would settle a weak symbol as null for good. */
#if defined(__x86_64__) && defined(__LP64__)
#define HEAPSAMP_FIND_(name, out)                                                                  \
    __asm__(".weak " #name "\n\t{movq " #name "@GOTPCREL(%%rip), %0|mov %0, [rip + " #name         \
            "@GOTPCREL]}"                                                                          \
            : "=r"(out))
#elif defined(__aarch64__) && defined(__LP64__)
#define HEAPSAMP_FIND_(name, out)                                                                  \
    __asm__(".weak " #name "\n\tadrp %0, :got:" #name "\n\tldr %0, [%0, :got_lo12:" #name "]"      \
            : "=r"(out))
#else
#pragma weak heapsamp_record_alloc
#pragma weak heapsamp_record_free
#define HEAPSAMP_FIND_(name, out) ((out) = (name))
#endif

static __inline__ __attribute__((always_inline)) void heapsamp_record_alloc_(const void *pointer,
                                                                             size_t size)
{
    void (*record)(const void *, size_t);
    HEAPSAMP_FIND_(heapsamp_record_alloc, record);
    if (record)
        record(pointer, size);
}

static __inline__ __attribute__((always_inline)) void heapsamp_record_free_(const void *pointer)
{
    void (*record)(const void *);
    HEAPSAMP_FIND_(heapsamp_record_free, record);
    if (record)
        record(pointer);
}

#define heapsamp_record_alloc(pointer, size) heapsamp_record_alloc_(pointer, size)
#define heapsamp_record_free(pointer) heapsamp_record_free_(pointer)

#endif

#ifdef __cplusplus
}
#endif

#endif
