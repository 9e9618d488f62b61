/* Builds a hash table of N blocks in no order, loses one in a hundred, and waits for its input to
 * end. */
#include <stdio.h>
#include <stdlib.h>

struct row {
    struct row *next;
    char *key;
    long values[4];
};

struct row **table;

int main(int count, char **words)
{
    const long rows = count > 1 ? strtol(words[1], NULL, 10) / 2 : 1, buckets = rows / 2 + 1;
    table = calloc(buckets, sizeof(void *));
    for (long i = 0; i < rows; i++) {
        struct row *volatile row = calloc(1, sizeof(struct row));
        struct row **bucket = &table[random() % buckets];
        if (asprintf(&row->key, "key:%ld", i) < 0)
            abort();
        if (i % 100) {
            row->next = *bucket;
            *bucket = row;
        }
    }
    puts("ready");
    fflush(stdout);
    return getchar() != EOF;
}
