#include "view/causal/causal_view.h"

#include <math.h>

#include "view/causal/causal_sentences.h"
#include "view/json/json.h"

static json_t *share_or_null(double share)
{
    double rounded = round(share * 1e6) / 1e6;
    return isfinite(rounded) ? json_real(rounded == 0 ? 0 : rounded) : json_null();
}

static json_t *json_of_curve(const struct gain_curve *curve)
{
    json_t *points = json_array();
    for (size_t i = 0; i < curve->points.count; i++) {
        const struct gain_point *point = &curve->points.items[i];
        json_array_append_new(points, json_pack("{sf so so so sI}", "speedup", point->speedup,
                                                "gain", share_or_null(point->gain), "low",
                                                share_or_null(point->low), "high",
                                                share_or_null(point->high), "experiments",
                                                (json_int_t)point->experiments));
    }
    return json_pack(
        "{so so so ss ss so sf sf so sI so}", "file", json_of_text(curve->line.file), "line",
        curve->line.number ? json_integer(curve->line.number) : json_null(), "point",
        json_of_text(curve->point), "measure", curve->is_latency ? "latency" : "throughput",
        "effect", gains_effect_names[curve->effect], "best_gain", share_or_null(curve->best.gain),
        "best_speedup", curve->best.speedup, "baseline_seconds", curve->baseline / 1e9,
        "sample_share", share_or_null(curve->sample_share), "experiments",
        (json_int_t)curve->experiments, "curve", points);
}

json_t *causal_json(const struct coz_profile *profile, const struct gains *gains)
{
    json_t *lines = json_array(), *warnings = json_array();
    for (size_t i = 0; i < gains->curves.count; i++)
        json_array_append_new(lines, json_of_curve(&gains->curves.items[i]));
    struct causal_warnings said = causal_sentence_warnings(profile, gains);
    for (const char **text = said.texts; *text; text++)
        json_array_append_new(warnings, json_of_text(*text));
    return json_pack("{so sb sI sI so so}", "lines", lines, "allocations",
                     profile->is_of_allocations, "experiments",
                     (json_int_t)profile->experiments.count, "left_out",
                     (json_int_t)(gains->omits_disturbed ? gains->disturbed : 0), "core_wait",
                     share_or_null(gains->core_wait), "warnings", warnings);
}
