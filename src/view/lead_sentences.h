/* Leads and contents in words. Each sentence is interned. */
#pragma once

#include "analysis/leak/leads.h"

/* It ends where the name of the lead's first frame would follow. */
const char *sentence_of_lead(const struct finding_lead *lead);

/* The second run that may give a lead. `leads` must have a `count_size`. */
const char *sentence_of_second_run(const struct leads *leads);

/* The value is escaped, so that it is plain ASCII. */
const char *sentence_of_content(const struct content *content);
