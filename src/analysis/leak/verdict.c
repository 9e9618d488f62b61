#include "analysis/leak/verdict.h"

#include <math.h>

#include "analysis/leak/model.h"
#include "profile/runtimes/runtimes.h"

/* A runtime frees a dead object's blocks only when its collector runs, and a little garbage does
 * not make it run. */
static bool may_await_collector(const struct series *series, const struct finding *finding)
{
    uint32_t site = *finding->sites.items;
    const struct frame *blamed = series_blamed_frame(series, site);
    const struct runtime *runtime =
        runtime_of_frame(blamed->module ? blamed : series_frame(series, site, 0));
    return runtime && finding->growth.bytes < runtime->garbage_bytes;
}

/* Each block has a slot of its own in a global array, so there can be only so many. An array that
 * is nearly empty is no bound to speak of. */
static bool fills_array(const struct finding *finding)
{
    const struct holder *holder = finding->holder;
    return holder && holder->kind == ROOT_GLOBAL && finding->depth == 1 && !finding->is_resized &&
           finding->live_objects >= MANY && holder->size &&
           finding->live_objects * sizeof(void *) > SOME * (double)holder->size;
}

/* Runtimes and large libraries go on warming up, a little at a time, for longer than most runs. */
static bool is_slight(const struct series *series, double heap, const struct finding *finding)
{
    uint32_t site = *finding->sites.items;
    return !series->sites.items[site].is_own && series_blamed_frame(series, site)->module &&
           finding->growth.bytes < fmin(LEAST_INSTALLED_BYTES, TRIFLE * heap);
}

static enum basis basis_of(const struct series *series, bool is_job, double heap,
                           const struct finding *finding)
{
    if (!finding_rises(finding) || is_job)
        return finding->observed;
    return may_await_collector(series, finding) ? BASIS_GARBAGE
           : fills_array(finding)               ? BASIS_FILLS_ARRAY
           : is_slight(series, heap, finding)   ? BASIS_SLIGHT
                                                : finding->observed;
}

static enum verdict verdict_of(enum basis basis, enum shape shape, bool is_job)
{
    if (basis <= BASIS_UNJOINED)
        return VERDICT_LEAK;
    if (basis > BASIS_AGES)
        return basis < BASIS_START_UP ? VERDICT_UNSURE
               : basis < BASIS_SPIKE  ? VERDICT_STEADY
                                      : VERDICT_TRANSIENT;
    if (shape == SHAPE_GROWING)
        return is_job ? VERDICT_GROWING : VERDICT_LEAK;
    return shape > SHAPE_FADING  ? VERDICT_UNSURE
           : shape > SHAPE_WAVES ? VERDICT_PLATEAU
                                 : VERDICT_STEADY;
}

void verdict_decide(const struct series *series, bool is_job, double heap, struct finding *finding)
{
    finding->basis = basis_of(series, is_job, heap, finding);
    finding->verdict = verdict_of(finding->basis, finding->growth.shape, is_job);
    /* Many an installed tool loses a little once. */
    finding->is_minor = (finding->lost_bytes || finding->probable_bytes) &&
                        (is_job || finding->growth.shape != SHAPE_GROWING) &&
                        finding->growth.bytes < LEAST_INSTALLED_BYTES &&
                        !series->sites.items[*finding->sites.items].is_own;
}
