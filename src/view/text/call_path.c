#include "view/text/call_path.h"

#include <limits.h>
#include <unistd.h>

#include "analysis/blame/name_hints.h"
#include "analysis/blame/origin.h"
#include "util/intern.h"
#include "util/text.h"
#include "util/text_list.h"
#include "view/text/name_notes.h"

enum { LONG_NAME = 48, LEAST_NAME_COLUMNS = 16, LABEL_COLUMNS = 5 };

/* The length of "operator<<=" or the like at `at`, or 0. Its brackets come in no pairs. */
static size_t operator_length(const char *at)
{
    static const char *const signs[] = {"<=>", "<<=", ">>=", "->*", "<<", ">>",
                                        "<=",  ">=",  "->",  "<",   ">"};
    for (size_t i = 0; text_starts_with(at, "operator") && i < COUNT_OF(signs); i++)
        if (text_starts_with(at + strlen("operator"), signs[i]))
            return strlen("operator") + strlen(signs[i]);
    return 0;
}

/* Whether the bracket at `at` opens arguments, not Rust's "<Type as Trait>". */
static bool opens_arguments(const char *name, const char *at)
{
    return *at == '<' && at > name &&
           (!strchr("< (&*", at[-1]) || memmem(name, at - name, "operator", strlen("operator")));
}

/* "std::map<...>::insert". Template arguments would bury the rest. */
static const char *without_arguments(const char *name)
{
    if (strlen(name) <= LONG_NAME)
        return name;
    VECTOR(char) text = {0};
    size_t depth = 0;
    for (const char *at = name; *at; at++) {
        size_t sign = operator_length(at);
        if (sign) {
            vector_append(&text, at, depth ? 0 : sign);
            at += sign - 1;
        } else if (depth) {
            depth += (*at == '<') - (*at == '>' && at[-1] != '-');
        } else if (opens_arguments(name, at)) {
            vector_append(&text, "<...>", 5);
            depth = 1;
        } else {
            vector_push(&text, *at);
        }
    }
    const char *result = depth ? name : intern_bytes(text.items, text.count);
    vector_free(&text);
    return result;
}

/* Relative if it is under the current folder, so that an editor can open it; else its last part. */
static const char *short_file(const char *file)
{
    static char here[PATH_MAX];
    if (!*here && !getcwd(here, sizeof(here)))
        *here = '\0';
    size_t length = strlen(here);
    bool under = length > 1 && text_starts_with(file, here) && file[length] == '/';
    return under ? file + length + 1 : text_basename(file);
}

static const char *place_of(const struct frame *frame, bool whole)
{
    bool names_module = frame->unresolved && !text_starts_with(frame->function, "0x");
    if (!frame->file)
        return frame->module && !names_module ? text_basename(frame->module) : "";
    const char *file = whole ? frame->file : short_file(frame->file);
    return frame->line ? intern_format("%s:%u", file, frame->line) : file;
}

static const char *name_of(const struct frame *frame, bool whole)
{
    const char *name = whole ? frame->function : without_arguments(frame->function);
    /* Otherwise the line tells overloads apart. */
    if (frame->overloaded && (whole || !frame->line))
        name = intern_format("%s%s", name,
                             whole ? frame->parameters : without_arguments(frame->parameters));
    bool is_folded = name_gap_is_folded(frame->gap);
    return text_printable(is_folded ? intern_format("%s [folded]", name) : name);
}

struct printer {
    const struct terminal *terminal;
    size_t indent;
    bool whole;
};

static void print_frame(const struct printer *printer, const struct frame *frame, size_t used,
                        const char *colour, const char *note)
{
    const struct terminal *terminal = printer->terminal;
    const char *place = text_printable(place_of(frame, printer->whole));
    const char *name = name_of(frame, printer->whole);
    if (terminal->columns && !printer->whole) {
        size_t taken = used + 2 + text_width(place) + strlen(note);
        size_t room = terminal->columns > taken ? terminal->columns - taken : 0;
        name = text_fit(name, room > LEAST_NAME_COLUMNS ? room : LEAST_NAME_COLUMNS);
    }
    fprintf(terminal->stream, "%s%s%s%s%s%s%s%s%s%s\n", colour, name, terminal->reset,
            *place ? "  " : "", terminal->cyan, place, terminal->reset, terminal->dim, note,
            terminal->reset);
}

static void print_step(const struct printer *printer, const char *label, const struct frame *frame,
                       const char *note)
{
    const struct terminal *terminal = printer->terminal;
    fprintf(terminal->stream, "%*s%s%-*s%s", (int)printer->indent, "", terminal->dim, LABEL_COLUMNS,
            label, terminal->reset);
    print_frame(printer, frame, printer->indent + LABEL_COLUMNS, "", note);
}

static void print_remark(const struct printer *printer, const char *colour, const char *text)
{
    fprintf(printer->terminal->stream, "%*s%s%s%s\n", (int)printer->indent, "", colour, text,
            printer->terminal->reset);
}

/* How many frames are left without the runtime's, which start every process or thread alike. */
static size_t count_without_startup(const struct call_path *path)
{
    static const char *const starters[] = {"__libc_start_main*", "__libc_start_call_main*",
                                           "start_thread*", "std::rt::lang_start*",
                                           "std::sys::backtrace::__rust_begin_short_backtrace*"};
    for (size_t i = path->blamed; i < path->count; i++) {
        const char *function = path->frames[i].function;
        if (strcmp(function, "main") == 0 && !path->frames[i].inlined)
            return i + 1;
        if (i > path->blamed && TEXT_LIST_MATCHES(starters, function))
            return i;
    }
    return path->count;
}

static const char *inline_note(const struct printer *printer, const struct frame *frame)
{
    return printer->whole && frame->inlined ? " (inlined)" : "";
}

/* Sometimes the library is at fault. Returns the level of its innermost function that is more than
 * an allocator, or `entry` if there is none below that. */
static size_t find_inner_site(const struct call_path *path, size_t entry)
{
    for (size_t i = 0; i < entry; i++) {
        const struct frame *frame = &path->frames[i];
        if (!frame->unresolved && origin_of(frame, NULL, NULL) == ORIGIN_LIBRARY &&
            !(name_hints_of(frame->function) & (HINT_IS_ALLOCATOR | HINT_ALLOCATES)))
            return i;
    }
    return entry;
}

static void print_callees(const struct printer *printer, const struct call_path *path)
{
    for (size_t i = path->blamed; printer->whole && i--;)
        print_step(printer, "via", &path->frames[i], inline_note(printer, &path->frames[i]));
    if (printer->whole || !path->blamed)
        return;
    size_t entry = path->blamed - 1, inner = find_inner_site(path, entry);
    size_t hidden = entry - (inner < entry);
    if (inner < entry)
        print_step(printer, "via", &path->frames[entry], "");
    print_step(printer, "via", &path->frames[inner],
               hidden ? intern_format(" and %zu more", hidden) : "");
}

/* When not all fit, the program's own frames come first: make_shared alone is six of a library's.
 */
static void print_callers(const struct printer *printer, const struct call_path *path, size_t most)
{
    size_t first = path->blamed + 1, end = most ? count_without_startup(path) : path->count;
    /* A line that stands for one frame might as well show it. */
    bool is_cut = most && end - first > 1 && end - first - 1 > most;
    size_t own = 0, shown = 0;
    for (size_t i = first; is_cut && i < end && own < most; i++)
        own += !origin_is_library(&path->frames[i]);
    for (size_t i = first; i < end && !(is_cut && shown == most); i++) {
        const struct frame *frame = &path->frames[i];
        if (own && origin_is_library(frame))
            continue;
        print_step(printer, "from", frame, inline_note(printer, frame));
        shown++;
    }
    if (is_cut)
        print_remark(printer, printer->terminal->dim,
                     intern_format("and %zu more callers", end - first - shown));
}

void call_path_print(const struct terminal *terminal, const struct call_path *path, size_t used,
                     size_t indent, size_t callers)
{
    static const char *const cut_reasons[CUT_COUNT] = {
        [CUT_DEPTH] = "[stack cut: deeper than HEAP_PROFILE_DEPTH]",
        [CUT_TABLE] = "[stack cut: the site table was full]",
        [CUT_UNWIND] = "[stack cut: unwinding could go no further]",
        [CUT_UNSAMPLED] = "[stack cut: only sampled blocks have whole stacks]",
    };
    struct printer printer = {terminal, indent, .whole = !callers};
    name_notes_add(path->frames, path->count, path->blamed);
    const struct frame *blamed = &path->frames[path->blamed];
    const char *note = inline_note(&printer, blamed);
    if (path->kind != KIND_MALLOC)
        note = intern_format("%s [%s]", note, profile_kind_names[path->kind]);
    /* The row's name matters most, so it takes a line of its own before it is cut. */
    size_t width = text_width(name_of(blamed, printer.whole)) + 2 +
                   text_width(place_of(blamed, printer.whole)) + strlen(note);
    if (terminal->columns && used + width > terminal->columns) {
        fprintf(terminal->stream, "\n%*s", (int)indent, "");
        used = indent;
    }
    print_frame(&printer, blamed, used, terminal->bold, note);
    if (path->source) {
        const char *source = text_printable(path->source);
        const size_t margin = indent + 2;
        if (terminal->columns > margin + LEAST_NAME_COLUMNS)
            source = text_fit(source, terminal->columns - margin);
        print_remark(&printer, terminal->dim, intern_format("  %s", source));
    }
    print_callees(&printer, path);

    print_callers(&printer, path, callers);
    if (path->cut)
        print_remark(&printer, terminal->yellow, cut_reasons[path->cut]);
}
