#include "common/record.h"

void record_fold_births(struct record_site *site, uint64_t shift)
{
    if (shift <= site->birth_shift)
        return;
    uint64_t doublings = shift - site->birth_shift;
    for (unsigned i = 1; i < RECORD_BIRTH_BUCKETS; i++) {
        site->births[doublings < 32 ? i >> doublings : 0] += site->births[i];
        site->births[i] = 0;
    }
    site->birth_shift = shift;
}
