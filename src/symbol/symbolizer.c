#include "symbol/symbolizer.h"

struct symbolizer {
    const char *const *folders;
    size_t folder_count;
};

struct symbolizer *symbolizer_new(const char *const *folders, size_t folder_count)
{
    struct symbolizer *symbolizer = memory_zeroed(1, sizeof(*symbolizer));
    *symbolizer = (struct symbolizer){folders, folder_count};
    return symbolizer;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
    free(symbolizer);
}

void symbolizer_apply(struct symbolizer *symbolizer, struct profile *profile)
{
    (void)symbolizer;
    (void)profile;
}
