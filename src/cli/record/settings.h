/* The flags that `run` and `attach` share. The shim's options are kept in the tool's own
 * environment, so a variable that the user has set counts unless a flag overrules it. */
#pragma once

#include "cli/command.h"
#include "common/options.h"
#include "series/collector.h"

/* A flag for each variable. */
extern struct flag settings_option_flags[OPTION_COUNT + 1];

/* --snapshots and --quiet. */
extern const struct flag settings_flags[];
extern bool settings_is_quiet;

/* Checks the flags, and sets their variables. */
struct error *settings_export(void);

void settings_set(enum option_id id, const char *text, bool overwrite);

/* The option's value, as the shim will read it. */
int64_t settings_value(enum option_id id);

/* Whether it was given as a flag. */
bool settings_is_given(enum option_id id);

/* Claims the prefix, and fills all of the plan but its program. `here` is the current folder, or
 * NULL. */
struct error *settings_plan(const char *here, struct collector_plan *plan);

/* No summary, and no gathered snapshots unless they were asked for. */
void settings_stay_in_background(void);

struct error *settings_parse_time(const char *text, int64_t *nanoseconds);
