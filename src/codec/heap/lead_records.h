/* Reads the records that add to the `reach` record above them: `lead` and `content`. */
#pragma once

#include "profile/profile.h"
#include "util/lines.h"

struct error *lead_records_read_lead(struct profile *profile, const struct lines *lines,
                                     struct cursor line);

struct error *lead_records_read_content(struct profile *profile, const struct lines *lines,
                                        struct cursor line);
