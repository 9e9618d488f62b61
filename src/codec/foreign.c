#include "codec/foreign.h"

#include "codec/devtools/devtools.h"
#include "util/lines.h"

enum place {
    FIRST_BYTES,
    BINARY_START, /* The same for a mark that a text might begin with too. */
    EARLY_LINE,   /* At the start of one, past blanks and Valgrind's or a sanitizer's "==123==". */
    JSON_KEY,
};

#define CALLGRIND                                                                                  \
    "this is a callgrind or cachegrind file, which has callers but no stacks; open it in "         \
    "KCachegrind"
#define UTF_16 "the text is UTF-16; convert it with 'iconv -f UTF-16 -t UTF-8'"
#define MARKUP "this is a web page, a picture or other XML; give the profile that it was made from"
#define PERF_REPORT "this is the output of 'perf report'; give that of 'perf script'"
#define PPROF_REPORT "this is a report by pprof; give the profile that it was made from"

static const struct {
    enum place place;
    const char *mark, *advice;
} kinds[] = {
    {FIRST_BYTES, "\177ELF", "this is a program or a core dump, not a profile"},
    {FIRST_BYTES, "PERFILE2", "this is perf's own data; give the output of 'perf script'"},
    {FIRST_BYTES, "\xff\xfe", UTF_16},
    {FIRST_BYTES, "\xfe\xff", UTF_16},
    {FIRST_BYTES, "\3757zXZ", "the file is compressed with xz; unpack it first"},
    {FIRST_BYTES, "BZh", "the file is compressed with bzip2; unpack it first"},
    {FIRST_BYTES, "\4\"M\30", "the file is compressed with lz4; unpack it first"},
    {FIRST_BYTES, "PK\3\4", "this is a zip archive; unpack it first"},
    {FIRST_BYTES, "JAVA PROFILE ", "this is Java's HPROF, which is not read"},
    {BINARY_START, "Nettrace",
     "this is .NET's nettrace; give what 'dotnet-trace convert --format speedscope' writes"},
    {FIRST_BYTES, "go1.7 heap dump", "this is a Go heap dump; give Go's heap profile instead"},
    {BINARY_START, "memray",
     "this is a memray capture, which is not read; use 'memray flamegraph'"},
    {BINARY_START, "FLR", "this is a Java Flight Recording; convert it to folded stacks or pprof"},
    {BINARY_START, "gmon", "this is gprof's gmon.out, which has callers but no stacks"},
    {BINARY_START, "go 1.",
     "this is a Go execution trace; give what 'go tool trace -pprof' writes"},
    {EARLY_LINE, "# callgrind format", CALLGRIND},
    {EARLY_LINE, "events: ", CALLGRIND},
    {EARLY_LINE, "Massif arguments:", "this is the output of ms_print; give massif's own file"},
    {EARLY_LINE, "finished reading file, now analyzing",
     "this is the output of heaptrack_print; give heaptrack's own file"},
    {EARLY_LINE, "Memcheck, a memory error detector",
     "this is Memcheck's log; give the file of --xtree-memory=full --xtree-memory-file=heap.ms"},
    {EARLY_LINE, "Using Valgrind-", "this is Valgrind's log; give the file that its tool wrote"},
    {EARLY_LINE, "ERROR: LeakSanitizer", "this is LeakSanitizer's report, not a profile"},
    {EARLY_LINE, "___ Begin jemalloc statistics",
     "these are jemalloc's statistics, which have no stacks; give a dump made with prof:true"},
    {EARLY_LINE, "= Start", "this is the log of glibc's mtrace, which has no stacks"},
    {EARLY_LINE, "# tracer: ", "this is ftrace's text, which is not read; use 'perf script'"},
    {EARLY_LINE, "# Overhead ", PERF_REPORT},
    {EARLY_LINE, "# Children ", PERF_REPORT},
    {EARLY_LINE, "Flat profile:", "this is gprof's report, which has callers but no stacks"},
    {EARLY_LINE, "Showing nodes accounting for", PPROF_REPORT},
    {EARLY_LINE, "-----------+-----", PPROF_REPORT},
    {EARLY_LINE, "goroutine 1 [",
     "this is a dump of goroutines; give /debug/pprof/goroutine without debug=2"},
    {EARLY_LINE, "<?xml", MARKUP},
    {EARLY_LINE, "<!DOCTYPE ", MARKUP},
    {EARLY_LINE, "<!doctype ", MARKUP},
    {JSON_KEY, "\"node_fields\"",
     "this is a V8 heap snapshot, which has no stacks; record an allocation sampling profile"},
    {JSON_KEY, "\"traceEvents\"",
     "this is a Chrome trace; open it in speedscope, and give the file that that exports"},
    {JSON_KEY, "\"stackTable\"",
     "this is a Firefox profile; open it in speedscope, and give the file that that exports"},
};

static bool has_early_line(struct cursor head, const char *start)
{
    enum { EARLY_LINES = 30 };
    struct lines lines = lines_of("", head);
    struct cursor line;
    for (int i = 0; i < EARLY_LINES && lines_next(&lines, &line); i++) {
        uint64_t pid;
        if (cursor_take(&line, "==") && cursor_unsigned(&line, &pid))
            cursor_take(&line, "==");
        cursor_skip_blanks(&line);
        if (cursor_take(&line, start))
            return true;
    }
    return false;
}

static bool has_mark(struct cursor head, enum place place, const char *mark)
{
    if (place == JSON_KEY)
        return devtools_has_key(head, mark);
    if (place == EARLY_LINE)
        return has_early_line(head, mark);
    return cursor_take(&head, mark) &&
           (place == FIRST_BYTES || memchr(head.at, 0, cursor_size(head)));
}

const char *foreign_advice(struct cursor head)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (has_mark(head, kinds[i].place, kinds[i].mark))
            return kinds[i].advice;
    return NULL;
}
