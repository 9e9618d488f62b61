#include "view/report/report_caveats.h"

static void add_filters(json_t *head, const struct filter *filter)
{
    static const char *const actions[] = {
        [FILTER_FOCUS] = "focus", [FILTER_IGNORE] = "ignore", [FILTER_HIDE] = "hide"};
    for (size_t i = 0; i < filter->patterns.count; i++)
        report_data_printf(head, "filters", "--%s %s", actions[filter->patterns.items[i].action],
                           filter->patterns.items[i].text);
    const struct {
        int setting;
        const char *name;
    } switches[] = {
        {filter->unresolved, "unresolveds"},   {filter->system_internals, "sysinternals"},
        {filter->v8_internals, "v8internals"}, {filter->v8_collector, "v8gc"},
        {filter->short_stacks, "shortStack"},
    };
    for (size_t i = 0; i < COUNT_OF(switches); i++)
        if (!switches[i].setting)
            report_data_printf(head, "filters", "--no-%s", switches[i].name);
}

static void add_rules(json_t *head, const char *flag, const struct text_list *patterns)
{
    for (size_t i = 0; i < patterns->count; i++)
        report_data_printf(head, "rules", "--%s %s", flag, patterns->items[i]);
}

void report_caveats_add(struct report_data *data)
{
    const struct blame_rules *rules = data->options->blame_rules;
    add_filters(data->head, data->options->filter);
    add_rules(data->head, "own", &rules->origins.own);
    add_rules(data->head, "library", &rules->origins.library);
    add_rules(data->head, "wrapper", &rules->wrappers);
    add_rules(data->head, "not-wrapper", &rules->not_wrappers);
    const char *warning;
    for (size_t i = 0; (warning = error_warning(i)); i++)
        report_data_printf(data->head, "warnings", "Warning: %s.", warning);
}
