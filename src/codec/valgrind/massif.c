/* The file is a list of snapshots, of which some have a tree: "n2: 64 0x401000: f (a.c:3)" is a
 * frame with 64 bytes, and two callers on the lines that follow. */
#include "codec/valgrind/massif.h"

#include <inttypes.h>

#include "codec/valgrind/valgrind_stack.h"
#include "util/intern.h"
#include "util/lines.h"
#include "util/readable.h"

struct node {
    uint64_t callers;
    int64_t size;
    struct cursor text;
};

struct tree {
    struct lines lines; /* Just before its root. */
    struct node root;
    uint64_t snapshot;
    bool is_peak;
};

struct reader {
    struct profile *profile;
    VECTOR(struct tree) trees;
    uint64_t snapshot;
    int64_t most_bytes, most_stack_bytes; /* In any snapshot. */
    struct valgrind_stack stack;
    VECTOR(struct node) open; /* From the root to the present node, with what each has left. */
};

/* With --xtree-memory, the trees are not moments but measures, which their roots name. */
static const struct {
    const char *root;
    struct sample_type type;
} measures[] = {
    {"curB ", {"inuse_space", "bytes"}},   {"curBk ", {"inuse_objects", "count"}},
    {"totB ", {"alloc_space", "bytes"}},   {"totBk ", {"alloc_objects", "count"}},
    {"totFdB ", {"freed_space", "bytes"}}, {"totFdBk ", {"freed_objects", "count"}},
};

bool massif_detect(struct cursor head)
{
    enum { MOST_HEADER_LINES = 20 };
    struct lines lines = lines_of("", head);
    struct cursor line;
    /* heaptrack_print 1.4 writes the header last. */
    if (!lines_next(&lines, &line) ||
        !(cursor_take(&line, "desc:") || cursor_equals(line, "snapshot=0")))
        return false;
    for (int i = 0; i < MOST_HEADER_LINES && lines_next(&lines, &line); i++)
        if (cursor_take(&line, "time_unit:") || cursor_take(&line, "mem_heap_B="))
            return true;
    return false;
}

static bool parse_node(struct cursor line, struct node *node)
{
    line = cursor_trim(line);
    if (!cursor_take_byte(&line, 'n') || !cursor_unsigned(&line, &node->callers) ||
        !cursor_take(&line, ": ") || !cursor_signed(&line, &node->size) || node->size < 0)
        return false;
    node->text = cursor_trim(line);
    return true;
}

static struct error *take_node(struct lines *lines, struct node *node)
{
    struct cursor line;
    if (!lines_next(lines, &line))
        return lines_finish(lines) ?: lines_cut(lines, "a tree");
    bool is_node = parse_node(line, node);
    if (lines->unterminated && (!is_node || line.end[-1] != ')'))
        return lines_cut(lines, "a tree");
    return is_node ? NULL
                   : lines_error(lines, "expected a line like 'n1: 64 0x401000: main (a.c:3)'");
}

static struct error *find_trees(struct reader *reader, struct lines lines)
{
    bool is_whole = false;
    for (struct cursor line; lines_next(&lines, &line);) {
        int64_t bytes;
        if (cursor_take(&line, "snapshot=")) {
            cursor_unsigned(&line, &reader->snapshot);
            is_whole = false;
        } else if (cursor_take(&line, "mem_heap_B=") && cursor_signed(&line, &bytes)) {
            reader->most_bytes = bytes > reader->most_bytes ? bytes : reader->most_bytes;
        } else if (cursor_take(&line, "mem_stacks_B=") && cursor_signed(&line, &bytes)) {
            if (bytes > reader->most_stack_bytes)
                reader->most_stack_bytes = bytes;
        } else if (cursor_take(&line, "heap_tree=")) {
            struct tree tree = {lines, {0}, reader->snapshot, cursor_equals(line, "peak")};
            bool has_tree = tree.is_peak || cursor_equals(line, "detailed");
            is_whole = has_tree || cursor_equals(line, "empty");
            if (!has_tree)
                continue;
            TRY(take_node(&lines, &tree.root));
            for (uint64_t left = tree.root.callers; left; left--) {
                struct node node = {0};
                TRY(take_node(&lines, &node));
                left += (uint32_t)node.callers;
            }
            vector_push(&reader->trees, tree);
        }
    }
    return lines_finish(&lines) ?: is_whole ? NULL : lines_cut(&lines, "a snapshot");
}

/* What a node's callers do not account for is its own. "in 3 places, all below massif's
 * threshold" gets one name, so that two files compare. */
static struct error *read_tree(struct reader *reader, struct tree tree, size_t type)
{
    static const char too_small[] = "(below massif's threshold)";
    reader->open.count = reader->stack.count = 0;
    do {
        struct node node = {0};
        TRY(take_node(&tree.lines, &node));
        if (reader->open.count > PROFILE_MAX_DEPTH)
            return lines_error(&tree.lines, "a stack is over the limit of %d frames",
                               PROFILE_MAX_DEPTH);
        if (reader->open.count) {
            struct node *callee = &reader->open.items[reader->open.count - 1];
            callee->callers--;
            if ((callee->size -= node.size) < 0)
                return lines_error(&tree.lines, "the callers hold more than the frame they call");
            bool is_rest = cursor_take(&node.text, "in ");
            vector_push(&reader->stack,
                        valgrind_stack_parse(is_rest ? cursor_of(too_small) : node.text));
        }
        vector_push(&reader->open, node);
        while (reader->open.count && !reader->open.items[reader->open.count - 1].callers) {
            int64_t own = reader->open.items[--reader->open.count].size;
            if (own)
                valgrind_stack_add_sample(&reader->stack, reader->profile)->values[type] = own;
            reader->stack.count -= reader->open.count > 0;
        }
    } while (reader->open.count);
    return NULL;
}

static const struct sample_type *measure_of(struct tree tree)
{
    for (size_t i = 0; i < COUNT_OF(measures); i++)
        if (cursor_take(&tree.root.text, measures[i].root))
            return &measures[i].type;
    return NULL;
}

/* The peak, and the last tree if that comes later. It is the end only if no snapshot follows. */
static void keep_peak_and_last(struct reader *reader, const char *name)
{
    struct tree *trees = reader->trees.items, peak = trees[0],
                last = trees[reader->trees.count - 1];
    for (size_t i = 0; i < reader->trees.count; i++)
        if (trees[i].is_peak || (!peak.is_peak && trees[i].root.size >= peak.root.size))
            peak = trees[i];
    /* Massif's peak may be 1% short, or more: it is that of the heap, overhead and stacks together.
     */
    if ((double)peak.root.size * (peak.is_peak ? 1.01 : 1) < (double)reader->most_bytes)
        error_warn("%s: the heap reached %s, but the snapshot shown as its peak has %s", name,
                   readable_bytes((double)reader->most_bytes).text,
                   readable_bytes((double)peak.root.size).text);
    reader->trees.count = 0;
    vector_push(&reader->trees, peak);
    bool is_end = last.snapshot == reader->snapshot;
    if (!is_end && last.snapshot == peak.snapshot)
        return;
    vector_push(&reader->trees, last);
    profile_add_type(reader->profile,
                     is_end ? "inuse_space" : intern_format("snapshot_%" PRIu64, last.snapshot),
                     "bytes");
}

static struct error *read_trees(struct reader *reader, const struct input *input)
{
    struct profile *profile = reader->profile;
    TRY(find_trees(reader, lines_of_input(input)));
    if (reader->most_stack_bytes && !reader->most_bytes)
        return error_new("%s: massif measured only threads' stacks, which have no call paths",
                         input->name);
    if (reader->most_stack_bytes)
        error_warn("%s: threads' stacks reached %s; they have no call paths, and are left out",
                   input->name, readable_bytes((double)reader->most_stack_bytes).text);
    if (!reader->trees.count && reader->most_bytes)
        return error_new("%s: none of massif's snapshots has stacks; record with --detailed-freq=1",
                         input->name);
    for (size_t i = 0; i < reader->trees.count && i < COUNT_OF(measures); i++) {
        const struct sample_type *type = measure_of(reader->trees.items[i]);
        if (!type)
            break;
        profile_add_type(profile, type->name, type->unit);
    }
    if (!profile->types.count) {
        profile_add_type(profile, "peak_space", "bytes");
        if (reader->trees.count)
            keep_peak_and_last(reader, input->name);
    }
    for (size_t type = 0; type < reader->trees.count && type < profile->types.count; type++)
        TRY(read_tree(reader, reader->trees.items[type], type));
    return NULL;
}

struct error *massif_read(const struct input *input, struct profile *profile)
{
    struct reader reader = {.profile = profile};
    profile->allocator_frames = true;
    struct error *error = read_trees(&reader, input);
    vector_free(&reader.trees);
    vector_free(&reader.stack);
    vector_free(&reader.open);
    return error;
}
