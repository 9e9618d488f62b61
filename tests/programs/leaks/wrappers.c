/* Allocates through many kinds of wrapper. Only the functions named own_* deserve blame. */
#include "pace.h"

#include <stdio.h>
#include <string.h>

#define INLINED static inline __attribute__((always_inline))

struct node {
    struct node *next;
    char *name;
};

struct list {
    void **items;
    size_t count;
};

/* Two levels, with names that give nothing away. */
static NAMED void *inner(size_t size)
{
    return keep(malloc(size));
}

static NAMED void *outer(size_t size)
{
    return keep(inner(size + 8));
}

static NAMED void own_two_levels(void)
{
    keep(outer(100));
    free(keep(outer(300)));
}

static NAMED void own_two_levels_too(void)
{
    keep(outer(900));
}

INLINED void *inlined(size_t size)
{
    return calloc(1, size);
}

static NAMED void own_inlined(void)
{
    keep(inlined(64));
}

static NAMED void *jumps(size_t size)
{
    return malloc(size);
}

static NAMED void own_tail_call(void)
{
    keep(jumps(64));
}

static NAMED void *checked_malloc(size_t size)
{
    return keep(malloc(size));
}

static NAMED void own_sole_caller(void)
{
    keep(checked_malloc(64));
}

static NAMED struct node *node_new(void)
{
    return keep(malloc(sizeof(struct node)));
}

static NAMED void own_nodes(void)
{
    keep(node_new());
}

static NAMED void own_nodes_too(void)
{
    keep(node_new());
}

/* Neither its name nor its type says so, but its callers decide what becomes of the block. */
static NAMED struct node *spare(void)
{
    return keep(malloc(48));
}

static NAMED void own_keeps(void)
{
    keep(spare());
}

static NAMED void own_frees(void)
{
    free(keep(spare()));
}

static NAMED void list_push(struct list *list)
{
    list->items = realloc(list->items, ++list->count * sizeof(*list->items));
    keep(list);
}

static NAMED void own_lists(void)
{
    struct list kept = {0};
    list_push(&kept);
    keep(NULL);
}

static NAMED void own_lists_too(void)
{
    struct list dropped = {0};
    list_push(&dropped);
    free((void *)dropped.items);
}

static NAMED void own_libc(void)
{
    char *text = NULL, input[] = "a line\n";
    size_t size = 0;
    keep(strdup(keep(input)));
    if (asprintf(&text, "%d", rand()) < 0)
        abort();
    FILE *stream = fmemopen(input, sizeof(input), "r");
    text = NULL;
    if (getline(&text, &size, stream) < 0)
        abort();
    fclose(stream);
}

/* It has many callers, and loses memory whoever calls. */
static NAMED int own_log(const char *message, size_t size)
{
    keep(strdup(message));
    return keep(malloc(size)) != NULL;
}

static NAMED void on_read(void)
{
    own_log("read", 10);
    keep(NULL);
}

static NAMED void on_write(void)
{
    own_log("a much longer message about writing", 1000);
    keep(NULL);
}

/* These look like wrappers, but tell more than `main` would. */
static NAMED void *own_alloc_small(size_t size)
{
    return keep(malloc(size));
}

static NAMED void *own_alloc_large(size_t size)
{
    return keep(malloc(size));
}

int main(void)
{
    static void (*const steps[])(void) = {
        own_two_levels, own_two_levels_too, own_inlined, own_tail_call, own_sole_caller,
        own_nodes,      own_nodes_too,      own_keeps,   own_frees,     own_lists,
        own_lists_too,  own_libc,           on_read,     on_write,
    };
    for (int round = 0; round < 20; round++) {
        for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++)
            steps[i]();
        keep(own_alloc_small(10));
        keep(own_alloc_large(1000));
    }
    return 0;
}
