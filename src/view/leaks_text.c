#include "view/leaks_text.h"

#include "util/readable.h"
#include "util/text.h"

void leaks_text_print(const struct series *series, const struct leaks *leaks, size_t rows,
                      FILE *stream)
{
    fprintf(stream, "%s\n", leaks->headline);
    for (size_t i = 0; i < leaks->findings.count && (!rows || i < rows); i++) {
        const struct finding *finding = &leaks->findings.items[i];
        fprintf(stream, "%-9s %10s  %s\n", leaks_verdict_names[finding->verdict],
                readable_bytes(finding->live_bytes).text,
                text_printable(series_blamed_frame(series, finding->sites[0])->function));
    }
}

void leaks_text_summary(const struct series *series, const struct leaks *leaks, FILE *stream)
{
    leaks_text_print(series, leaks, 3, stream);
}
