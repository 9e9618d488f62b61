/* Of each small size, it frees a third of the blocks, holds a third and loses a third. */
#include "../hazards/hazard.h"

enum { EACH = 3000, SIZES = 8 };

static void *blocks[SIZES][EACH];

#define MAKER(size)                                                                                \
    NOINLINE static void *make_##size(void)                                                        \
    {                                                                                              \
        return keep(malloc(size));                                                                 \
    }
MAKER(8)
MAKER(16)
MAKER(21)
MAKER(32)
MAKER(35)
MAKER(48)
MAKER(50)
MAKER(64)

int main(void)
{
    static void *(*const makers[SIZES])(void) = {make_8,  make_16, make_21, make_32,
                                                 make_35, make_48, make_50, make_64};
    for (int size = 0; size < SIZES; size++) {
        for (int i = 0; i < EACH; i++)
            blocks[size][i] = makers[size]();
        for (int i = 0; i < EACH; i += 3) {
            free(blocks[size][i + 1]);
            blocks[size][i] = blocks[size][i + 1] = NULL;
        }
    }
    keep(blocks);
}
