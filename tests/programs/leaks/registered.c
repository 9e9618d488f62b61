/* Loses objects whose members vendor/registry.c still points to, and elsewhere only hoards its
 * blocks. */
#include "pace.h"

void *registry_take(size_t size);

static NAMED void lose_a_parcel(void)
{
    void **parcel = keep(malloc(200));
    *parcel = registry_take(992);
    keep(parcel);
}

static NAMED void hoard(void)
{
    keep(registry_take(392));
}

int main(void)
{
    for (int step = 0; step < 2000; step++) {
        pace_until(step / 4000.0);
        lose_a_parcel();
        hoard();
    }
}
