/* Why a frame has no name, no line, or a name that may be another function's. */
#pragma once

#include <stdbool.h>

enum name_gap_cause {
    GAP_NO_DEBUG_INFO,     /* The module has none. */
    GAP_NOT_COVERED,       /* It has some, but not for this code. */
    GAP_UNREADABLE,        /* `detail` is the reason. */
    GAP_NO_SUPPLEMENT,     /* `detail` is the path of the dwz or .debug_sup file. */
    GAP_WRONG_SUPPLEMENT,  /* Likewise. It is of another build. */
    GAP_NO_SPLIT_UNIT,     /* `detail` names a .dwo file that is missing, as is a package. */
    GAP_WRONG_PACKAGE,     /* `detail` is the path of a .dwp file that lacks the unit. */
    GAP_NO_PACKAGE_READER, /* Likewise; neither libdw nor llvm-symbolizer could read it. */
    GAP_FOLDED,            /* `detail` lists the functions that share this code. */
};

/* It lasts as long as the symbolizer that made it. Strings are interned. */
struct name_gap {
    enum name_gap_cause cause;
    const char *module, *build_id, *detail;
    bool has_symbols; /* Its functions are named, if not its lines. */
};

static inline bool name_gap_is_folded(const struct name_gap *gap)
{
    return gap && gap->cause == GAP_FOLDED;
}
