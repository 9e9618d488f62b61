#include <assert.h>
#include <math.h>

#include "analysis/causal/gains.h"
#include "codec/coz/coz.h"
#include "util/intern.h"

int LLVMFuzzerTestOneInput(const char *bytes, size_t size)
{
    struct input input = {.name = "input", .bytes = {bytes, bytes + size}};
    struct coz_profile profile = {0};
    coz_detect(input.bytes);
    struct error *error = coz_read(&input, &profile);
    if (!error) {
        struct gains gains;
        gains_analyze(&profile, &gains);
        for (size_t i = 0; i < gains.curves.count; i++) {
            const struct gain_curve *curve = &gains.curves.items[i];
            assert(isfinite(curve->baseline) && isfinite(curve->best.gain) &&
                   curve->best.gain <= 1);
        }
        gains_free(&gains);
    }
    error_free(error);
    coz_profile_free(&profile);
    intern_reset();
    return 0;
}
