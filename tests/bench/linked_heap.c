/* linked_heap MEGABYTES BLOCK_SIZE: holds that much in a tree, and waits beside an idle thread
 * until its input ends. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct node {
    struct node *children[2];
};

static struct node *volatile root;

static struct node *grow(size_t count, size_t size)
{
    if (!count)
        return NULL;
    struct node *node = memset(malloc(size), 1, size);
    node->children[0] = grow(count / 2, size);
    node->children[1] = grow(count - 1 - count / 2, size);
    return node;
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    if (argc != 3 || pthread_create(&thread, NULL, idle, NULL) != 0)
        return 2;
    size_t size = strtoul(argv[2], NULL, 10);
    root = grow(strtoul(argv[1], NULL, 10) * 1000000 / size, size);
    puts("ready");
    fflush(stdout);
    getchar();
    /* The scan at exit is not what is measured. */
    execlp("true", "true", NULL);
}
