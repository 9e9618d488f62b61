/* Writes gzipped pprof. A snapshot gives the four heap types; a peak or lost type is written only
 * if asked for. Labels (thread, kind, cut, pprof::base) never change while a program runs. */
#pragma once

#include "codec/format.h"

/* Begins the comment of a one-way difference. "growth" or "shrinkage" follows. */
#define PPROF_ONE_WAY "A difference, with only its "

struct error *pprof_write(const struct profile *profile, size_t type, FILE *stream);

/* Without the fields that make it a baseline, since scrapers limit a profile's size. */
void pprof_write_for_scraper(const struct profile *profile, size_t type, FILE *stream);
