/* Writes gzipped pprof. A snapshot gives the four heap types, and peak_space only if it is the
 * type asked for. Labels (thread, kind, cut, pprof::base) never change while a program runs. */
#pragma once

#include "codec/format.h"

/* The comment of a difference that was cut down to one direction, up to the name of that. */
#define PPROF_ONE_WAY "A difference, with only its "

struct error *pprof_write(const struct profile *profile, const struct write_options *options,
                          FILE *stream);
