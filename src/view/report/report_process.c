#include "view/report/report_process.h"

#include <math.h>

#include "util/intern.h"
#include "util/readable.h"

struct standing {
    const char *verdict, *remark;
    bool names_finding;
};

static const char *amount(double bytes, const char *what)
{
    return intern_format("%s %s", readable_bytes(bytes).text, what);
}

static struct standing standing_of(const struct series *series, const struct leaks *leaks)
{
    if (leaks->account.is_blind && leaks->account.unseen_bytes > leaks->urgent_bytes)
        return (struct standing){"unsure", amount(leaks->account.unseen_bytes, "of unseen growth"),
                                 false};
    if (leaks->counts[VERDICT_LEAK]) {
        bool is_dropped = leaks->findings.items[0].is_dropped_at_exit;
        return (struct standing){
            leaks->urgent_bytes ? "leak" : "",
            amount(leaks->leaked_bytes, is_dropped ? "dropped at exit" : "leaked"), true};
    }
    if (snapshot_lacks_blocks(&series->last))
        return (struct standing){"unsure", "blocks were not recorded", false};
    if (leaks->unplaced_bytes)
        return (struct standing){"", amount(leaks->unplaced_bytes, "lost at no known site"), false};
    if (leaks->probable_bytes)
        return (struct standing){"unsure", amount(leaks->probable_bytes, "probably lost"), false};
    if (leaks->counts[VERDICT_GROWING])
        return (struct standing){"growing", amount(leaks->growing_bytes, "of growth"), true};
    if (leaks->account.cause > CAUSE_TRACKED)
        return (struct standing){"unsure", "RSS outgrew the heap", false};
    return (struct standing){"", "no leak found", false};
}

static const char *ending_of(const struct series *series)
{
    const char *signal;
    enum ending ending = series_ending(series, &signal);
    if (ending < ENDING_KILLED)
        return NULL;
    return signal ? intern_format("%s: %s", ending == ENDING_CRASHED ? "crashed" : "killed", signal)
                  : intern("killed or crashed");
}

void report_process_add(struct report_data *data, const struct series *series,
                        const struct leaks *leaks)
{
    if (!json_object_get(data->head, "processes"))
        json_object_set_new(data->head, "processes", json_object());
    json_t *table = json_object_get(data->head, "processes");
    const struct series_point *points = series->points.items;
    double most = (double)series->last.peak.bytes;
    for (size_t i = 0; i < series->points.count; i++)
        most = fmax(most, (double)points[i].live_bytes);
    struct standing standing = standing_of(series, leaks);
    report_data_append(table, "command",
                       report_data_prose(series->last.command ?: points[0].source));
    report_data_append(table, "pid", json_integer(series->last.pid));
    report_data_append(table, "parent", json_integer(series->last.parent));
    report_data_append(table, "ending", report_data_string(data, ending_of(series)));
    report_data_append(table, "started", report_data_number(series->start_time));
    report_data_append(table, "verdict", report_data_string(data, intern(standing.verdict)));
    report_data_append(table, "remark", report_data_string(data, intern(standing.remark)));
    report_data_append(
        table, "frame",
        standing.names_finding
            ? report_data_frame(data,
                                series_blamed_frame(series, *leaks->findings.items[0].sites.items))
            : json_null());
    report_data_append(table, "most", report_data_number(most));
}
