#include "analysis/blame.h"

struct blame *blame_new(const struct profile *profile, const struct blame_rules *rules)
{
    (void)profile;
    (void)rules;
    return NULL;
}

void blame_free(struct blame *blame)
{
    free(blame);
}

size_t blame_frame(const struct blame *blame, const struct frame *frames, size_t count)
{
    (void)blame;
    (void)frames;
    (void)count;
    return 0;
}
