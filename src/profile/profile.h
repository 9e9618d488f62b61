/* The one model that every reader yields and every writer takes: samples, each a stack of
 * locations with one value for each sample type.
 *
 * A zeroed profile is empty. All strings are interned (util/intern.h), so they compare by pointer,
 * also across profiles; an unknown one is NULL. Read the fields freely, and add through the
 * functions. Adding moves the arrays. */
#pragma once

#include "profile/name_gap.h"
#include "profile/snapshot.h"
#include "util/error.h"
#include "util/keyset.h"
#include "util/vector.h"

enum { PROFILE_MAX_DEPTH = 65536, PROFILE_MAX_TYPES = 64 };
#define NO_MODULE UINT32_MAX

/* The first types of a profile that called profile_add_heap_types. Snapshots add peak_space, and
 * those with a scan the rest. */
enum {
    HEAP_ALLOC_OBJECTS,
    HEAP_ALLOC_SPACE,
    HEAP_INUSE_OBJECTS,
    HEAP_INUSE_SPACE,
    HEAP_PEAK_SPACE,
    HEAP_LOST_OBJECTS,
    HEAP_LOST_SPACE,
};

struct sample_type {
    const char *name, *unit; /* As in pprof: "inuse_space" and "bytes", "samples" and "count". */
};

/* What a module's functions for LeakSanitizer return. */
struct lsan_settings {
    const char *suppressions; /* The text of a suppression file. */
    bool is_off;
    const char *unread; /* The name of such a function whose result is no constant. */
};

/* An executable mapping of a file. */
struct module {
    const char *path, *build_id; /* The build ID is lower-case hex. */
    uint64_t start, end, offset; /* `offset` is the place in the file of address `start`. */
    uint64_t bias;               /* If `has_bias`, an address minus this is the ELF address. */
    int64_t size, mtime;         /* Identify a file without a build ID; 0 if unknown. */
    bool has_bias, main, unloaded;
    /* Symbolizing a snapshot fills these in. */
    struct lsan_settings lsan;
    uint64_t data_bytes; /* The size of its writable segments. */
};

/* A script's frame has a qualified name, a file and a line, and neither module nor address. */
enum language { LANGUAGE_NATIVE, LANGUAGE_PYTHON };

struct frame {
    const char *function;   /* Never NULL. Demangled, without parameters. */
    const char *parameters; /* Of a C++ function, as "(int) const". They tell overloads apart. */
    const char *symbol;     /* The linker's name, if that differs. */
    const char *file;
    const char *module;         /* The path of its module. */
    const struct name_gap *gap; /* NULL if nothing is known to be missing. */
    uint32_t line;              /* 0 if unknown. */
    uint8_t language;
    bool inlined;      /* Into the next frame. */
    bool is_tail_call; /* It jumped to its callee, and so was not on the stack itself. */
    bool unresolved;   /* `function` is only "module+0xoffset" or an address. */
    bool overloaded;   /* The profile has the same `function` with other parameters. */
};

NAMED_VECTOR(frame_list, struct frame);

/* A place in the code: an address, frames, or both. */
struct location {
    uint64_t address;     /* Inside the instruction (a return address minus 1); 0 if unknown. */
    uint32_t module;      /* An index, or NO_MODULE. */
    uint32_t frame_count; /* 0 while it has no name. */
    const struct frame *frames; /* The innermost inlined function first. */
    const struct name_gap *gap; /* Why it has no name, if that is known. */
};

enum sample_kind { KIND_MALLOC, KIND_MMAP, KIND_POOL, KIND_THREAD, KIND_COUNT };
enum sample_cut { CUT_NONE, CUT_DEPTH, CUT_TABLE, CUT_UNWIND, CUT_UNSAMPLED, CUT_COUNT };
extern const char *const profile_kind_names[KIND_COUNT], *const profile_cut_names[CUT_COUNT];
extern const char *const profile_root_names[ROOT_COUNT];

/* An abridged snapshot sums rows that made less than one in so many of its allocated bytes. */
enum { SNAPSHOT_SLIGHT_SHARE = 1000 };

/* What a snapshot adds to a row. The lists lack their trailing zeros. */
struct site {
    int64_t id, smallest, largest;
    const int64_t *births, *lifetimes;
    uint32_t birth_count, lifetime_count;
    /* Of mappings that are recorded aside, whose sample's values are 0: as for HEAP_*. */
    int64_t aside[HEAP_PEAK_SPACE];
    int64_t summed_rows; /* How many it stands for, in an abridged snapshot; else 0. */
    bool is_unsampled;   /* Only a scan has seen its blocks, so the row has zeros. */
    struct reach *reach; /* NULL unless a scan saw blocks of it. */
};

struct sample {
    const uint32_t *stack; /* Indexes of locations, leaf first. */
    int64_t *values;       /* One for each type. */
    double *variances;     /* Likewise; NULL unless the profile `has_variances`. */
    struct site *site;     /* Set in a snapshot, and NULL elsewhere. */
    const char *thread;
    int64_t time;   /* Nanoseconds on any clock, if the profile is `timed`. */
    uint32_t depth; /* May be 0. */
    /* In a series; see profile/known_stacks.h. With a `known_path`, which is a path plus 1, the
     * stack is left empty. */
    uint32_t stack_number, known_path;
    uint32_t smallest; /* Without a `site`: the size of its smallest block, or 0 if unknown. */
    uint8_t kind, cut;
    bool base;  /* In a diff: a sample of the older profile, with its values negated. */
    bool exact; /* Its values are known to be counts, not estimates. */
};

static inline struct lead *profile_leads_of(const struct sample *sample)
{
    return sample->site && sample->site->reach ? sample->site->reach->leads : NULL;
}

struct profile {
    const char *source, *format; /* The input's name, and its codec's. */
    VECTOR(struct sample_type) types;
    size_t default_type;
    struct sample_type period_type;
    int64_t period;
    int64_t longest_period; /* Of a profile that was made from a snapshot, whose period varied. */
    double time, duration;  /* Unix time and length in seconds; 0 if unknown. */
    int direction;          /* Of a difference that was cut down; see profile/direction.h. */
    bool timed;             /* The samples are in order of time. */
    bool has_variances;     /* Set it before adding samples. */
    bool allocator_frames;  /* Stacks may begin inside the allocator, as other profilers' do. */
    bool is_abridged;
    const char *drop_frames, *keep_frames; /* pprof's patterns, until drop_frames_apply. */
    struct snapshot snapshot;

    VECTOR(struct module) modules;
    VECTOR(struct location) locations;
    VECTOR(struct sample) samples;

    struct arena arena;          /* Holds what samples and locations point to. */
    struct keyset location_keys; /* Private. */
};

void profile_free(struct profile *profile);

/* Add every type before the first sample. These two intern their strings. */
void profile_add_type(struct profile *profile, const char *name, const char *unit);
void profile_add_heap_types(struct profile *profile);

/* The index of the type, or -1. */
int profile_find_type(const struct profile *profile, const char *name);

/* The same with an error that lists the types. NULL names the default. */
struct error *profile_choose_type(const struct profile *profile, const char *name, size_t *type);

uint32_t profile_add_module(struct profile *profile, const struct module *module);

/* Returns the index of the location, which is new only if none was added with the same arguments.
 * Copies the frames. */
uint32_t profile_add_location(struct profile *profile, uint32_t module, uint64_t address,
                              const struct frame *frames, size_t count);

/* Names a location, copying the frames. */
void profile_set_frames(struct profile *profile, uint32_t location, const struct frame *frames,
                        size_t count);

/* Adds a sample whose values are 0, copying the stack. The pointer lasts until the next one. */
struct sample *profile_add_sample(struct profile *profile, const uint32_t *stack, size_t depth);

void profile_set_stack(struct profile *profile, struct sample *sample, const uint32_t *stack,
                       size_t depth);

/* NULL if the location has no module, or that has no path. */
static inline const char *profile_module_path(const struct profile *profile,
                                              const struct location *location)
{
    return location->module == NO_MODULE ? NULL : profile->modules.items[location->module].path;
}

/* What a location without a name goes by: its module's path and its offset there, or else NULL and
 * its address. */
uint64_t profile_location_offset(const struct profile *profile, const struct location *location,
                                 const char **path);

/* Append the frames, leaf first, with one `unresolved` frame for each location that has no name. */
void profile_location_frames(const struct profile *profile, uint32_t location,
                             struct frame_list *frames);
void profile_sample_frames(const struct profile *profile, const struct sample *sample,
                           struct frame_list *frames);

/* The longest mean gap between samples, or 0 if unknown. */
static inline int64_t profile_longest_period(const struct profile *profile)
{
    return profile->snapshot.sampling.max_interval ?: profile->longest_period ?: profile->period;
}

/* Whether any of its types counts bytes. */
static inline bool profile_is_of_memory(const struct profile *profile)
{
    for (size_t i = 0; i < profile->types.count; i++)
        if (strcmp(profile->types.items[i].unit, "bytes") == 0)
            return true;
    return false;
}

int64_t profile_total(const struct profile *profile, size_t type);

/* How many frames the stacks have beyond one for each location. If any, `deepest` is the most
 * frames in one stack. */
uint64_t profile_count_inlined(const struct profile *profile, uint64_t *deepest);

/* Fails if a stack is too deep, or if values are so large that sums or differences of two checked
 * profiles could overflow. */
struct error *profile_check(const struct profile *profile);

/* Sets `overloaded` in every frame. */
void profile_mark_overloads(struct profile *profile);
void frames_mark_overloads(struct frame_list *frames);

/* The function's interned name, with its parameters if it is `overloaded`. */
const char *frame_distinct_name(const struct frame *frame);
