/* Coz's profile.coz: a record on each line, as tab-separated fields or as a JSON object. It holds
 * experiments and no stacks, so it is not in the table of formats. */
#pragma once

#include <stdio.h>

#include "profile/coz_profile.h"
#include "util/input.h"

/* Whether one of the first lines starts a run or an experiment. */
bool coz_detect(struct cursor head);

/* By its name, or by the start of a regular file. */
bool coz_is_file(const char *path);

/* These add to the profile, which the caller frees even after an error. */
struct error *coz_read(const struct input *input, struct coz_profile *profile);
struct error *coz_read_file(const char *path, struct coz_profile *profile);

/* A run is written as it goes, so that an interrupted one keeps its experiments. */
void coz_write_startup(const struct coz_profile *profile, uint64_t unix_time, FILE *stream);
void coz_write_experiment(const struct coz_profile *profile,
                          const struct coz_experiment *experiment, FILE *stream);
void coz_write_totals(double runtime, const struct coz_samples *samples, size_t count,
                      FILE *stream);
