#include "codec/devtools/heapprofile.h"

#include <inttypes.h>

#include "codec/devtools/call_tree.h"
#include "codec/devtools/devtools.h"

bool heapprofile_detect(struct cursor head)
{
    return devtools_has_key(head, "\"selfSize\"");
}

/* The stack runs from `leaf` up to `root`. Each node takes two levels of JSON, so the parser's
 * limit bounds both it and the recursion. */
static struct error *read_node(const json_t *node, uint32_t *leaf, const uint32_t *root,
                               struct profile *profile)
{
    int64_t size;
    if (!devtools_number(json_object_get(node, "selfSize"), 1, &size))
        return error_new("a node has no valid selfSize");
    if (size)
        profile_add_sample(profile, leaf, root - leaf)->values[0] = size;
    const json_t *children = json_object_get(node, "children");
    for (size_t i = 0; i < json_array_size(children); i++) {
        leaf[-1] = devtools_locate(profile, json_array_get(children, i));
        TRY(read_node(json_array_get(children, i), leaf - 1, root, profile));
    }
    return NULL;
}

static struct error *read_document(json_t *document, struct profile *profile)
{
    const json_t *head = json_object_get(document, "head");
    if (!head)
        return error_new("this JSON is not a heap profile: it has no \"head\"");
    profile_add_type(profile, "inuse_space", "bytes");
    uint32_t stack[JSON_PARSER_MAX_DEPTH], *root = stack + COUNT_OF(stack);
    return read_node(head, root, root, profile);
}

struct error *heapprofile_read(const struct input *input, struct profile *profile)
{
    return devtools_read(input, profile, read_document);
}

static void write_nodes(const struct call_tree *tree, FILE *stream)
{
    const struct call_node *nodes = tree->nodes.items;
    for (uint32_t node = 0;;) {
        fputc('{', stream);
        devtools_write_frame(call_tree_frame(tree, node), stream);
        fprintf(stream, ",\"selfSize\":%" PRId64 ",\"id\":%" PRIu32 ",\"children\":[\n",
                nodes[node].self, node + 1);
        if (nodes[node].first_child) {
            node = nodes[node].first_child;
            continue;
        }
        for (fputs("]}", stream); !nodes[node].next_sibling; fputs("]}", stream)) {
            if (!node)
                return;
            node = nodes[node].parent;
        }
        fputc(',', stream);
        node = nodes[node].next_sibling;
    }
}

/* Some viewers read only the nodes' sizes, and some only the samples. */
static void write_samples(const struct call_tree *tree, FILE *stream)
{
    size_t count = 0;
    for (size_t i = 0; i < tree->nodes.count; i++) {
        if (!tree->nodes.items[i].self)
            continue;
        fputs(count++ ? ",\n" : "", stream);
        fprintf(stream, "{\"size\":%" PRId64 ",\"nodeId\":%zu,\"ordinal\":%zu}",
                tree->nodes.items[i].self, i + 1, count);
    }
}

struct error *heapprofile_write(const struct profile *profile, size_t type, FILE *stream)
{
    struct call_tree tree;
    struct error *error = call_tree_build(&tree, profile, type);
    if (!error) {
        fputs("{\"head\":", stream);
        write_nodes(&tree, stream);
        fputs(",\n\"samples\":[", stream);
        write_samples(&tree, stream);
        fputc(']', stream);
        devtools_write_end(profile, stream);
    }
    call_tree_free(&tree);
    return error;
}
