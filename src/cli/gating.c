#include "cli/gating.h"

#include <math.h>

#include "common/units.h"

struct limit gating_limit = {.amount = -1};
static enum answer_format format;
static bool json;

const struct flag format_flags[] = {
    {"format", 0, "FORMAT", "text (default), json, markdown, or junit for JUnit's XML.",
     .choice = &format, (const char *const[FORMAT_COUNT + 1]){"text", "json", "markdown", "junit"}},
    {"json", 0, NULL, "Print JSON, in bytes and seconds.", .on = &json},
    {0},
};

enum answer_format gating_format(void)
{
    return json && !format ? FORMAT_JSON : format;
}

struct error *gating_set_limit(const char *value)
{
    char *end;
    double percent = strtod(value, &end);
    int64_t size;
    if (end > value && units_is_word(end, "%") && percent >= 0 && isfinite(percent))
        gating_limit = (struct limit){percent, true};
    else if (units_parse_size(value, &size) && size >= 0)
        gating_limit = (struct limit){(double)size, false};
    else
        return error_new(
            "'%s' is not a size such as 0, 4096 or 10M, or for diff a share such as 5%%", value);
    return NULL;
}

void gating_print(struct ci_report *report, FILE *stream)
{
    (format == FORMAT_JUNIT ? ci_report_junit : ci_report_markdown)(report, stream);
    ci_report_free(report);
}

void gating_fail(struct error *failure, struct invocation *invocation)
{
    if (!failure)
        return;
    fflush(stdout);
    error_print(failure);
    invocation->status = STATUS_LIMIT_PASSED;
}
