#include "codec/coz/coz.h"

#include <inttypes.h>
#include <math.h>

#include "util/text.h"

void coz_write_startup(const struct coz_profile *profile, uint64_t unix_time, FILE *stream)
{
    fprintf(stream, "startup\ttime=%" PRIu64 "\tselects=%s\tcommand=%s\n", unix_time,
            profile->is_of_allocations ? "allocations" : "lines",
            text_printable(profile->command ?: ""));
}

void coz_write_experiment(const struct coz_profile *profile,
                          const struct coz_experiment *experiment, FILE *stream)
{
    fprintf(stream,
            "experiment\tselected=%s:%" PRIu32 "\tspeedup=%.2f\tduration=%.0f\t"
            "selected-samples=%.0f\tdelay=%.0f\tpaused=%.0f",
            text_printable(experiment->line.file), experiment->line.number, experiment->speedup,
            experiment->duration, experiment->selected_samples, experiment->delay,
            experiment->paused);
    if (experiment->core_wait >= 0)
        fprintf(stream, "\tcore-wait=%.3f", experiment->core_wait);
    fputc('\n', stream);
    for (size_t i = 0; i < experiment->reading_count; i++) {
        const struct coz_reading *reading = &profile->readings.items[experiment->first_reading + i];
        const char *name = text_printable(reading->point);
        /* Coz's viewer truncates `difference`. Rounding at random keeps its mean right. */
        if (reading->is_latency)
            fprintf(stream,
                    "latency-point\tname=%s\tarrivals=%.0f\tdepartures=%.0f\tdifference=%.0f\t"
                    "in-flight=%.6f\n",
                    name, reading->arrivals, reading->visits, floor(reading->in_flight + drand48()),
                    reading->in_flight);
        else
            fprintf(stream, "throughput-point\tname=%s\tdelta=%.0f\n", name, reading->visits);
    }
}

void coz_write_totals(double runtime, const struct coz_samples *samples, size_t count, FILE *stream)
{
    fprintf(stream, "runtime\ttime=%.0f\n", runtime);
    for (size_t i = 0; i < count; i++)
        fprintf(stream, "samples\tlocation=%s:%" PRIu32 "\tcount=%.0f\n",
                text_printable(samples[i].line.file), samples[i].line.number, samples[i].count);
}
