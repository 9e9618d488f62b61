#include "view/causal/causal_view.h"

#include "codec/coz/coz.h"
#include "view/causal/causal_sentences.h"
#include "view/json/json.h"
#include "view/report/report_page.h"

static const unsigned char page[] = {
#include "causal_page.inc"
    0};

static void write_curves(const struct coz_profile *profile, const struct gains *gains, FILE *stream)
{
    json_t *data = causal_json(profile, gains), *lines = json_object_get(data, "lines");
    for (size_t i = 0; i < gains->curves.count; i++) {
        const struct gain_curve *curve = &gains->curves.items[i];
        json_t *line = json_array_get(lines, i);
        json_object_set_new(line, "label", json_of_text(causal_sentence_line(gains, curve->line)));
        json_object_set_new(line, "pointLabel", json_of_text(causal_sentence_point(curve)));
    }
    json_object_set_new(data, "subject", json_of_text(profile->command ?: profile->source));
    json_object_set_new(data, "headline", json_of_text(causal_sentence_headline(profile, gains)));
    json_object_set_new(data, "facts", json_of_text(causal_sentence_facts(profile, gains)));
    json_object_set_new(data, "caveat",
                        json_of_text(profile->is_of_allocations ? CAUSAL_SENTENCE_AT_LEAST : NULL));

    static const char marker[] = "@DATA@";
    const char *text = (const char *)page, *place = strstr(text, marker);
    fwrite(text, 1, place - text, stream);
    report_page_write_json(data, stream);
    fputs(place + strlen(marker), stream);
}

struct error *causal_page_write(char *const *paths, size_t count, FILE *stream)
{
    struct coz_profile profile = {0};
    struct error *error = NULL;
    for (size_t i = 0; i < count && !error; i++)
        error = coz_read_file(paths[i], &profile);
    if (!error) {
        struct gains gains;
        gains_analyze(&profile, &gains);
        write_curves(&profile, &gains, stream);
        gains_free(&gains);
    }
    coz_profile_free(&profile);
    return error;
}
