/* `--cpu` and `--wall`, of `run` and `attach`. Without either flag, these functions do nothing. */
#pragma once

#include <sys/types.h>

#include "cli/command.h"

extern const struct flag time_outputs_flags[];

bool time_outputs_are_asked(void);

/* Checks the files. */
struct error *time_outputs_prepare(void);

/* Tells the programs that are started from now on. Samples are kept under `live_folder` if they can
 * be. */
struct error *time_outputs_export(const char *live_folder);

/* The value of TIME_TABLE_VARIABLE, or NULL, for a running process of `user`'s. That has `root`,
 * and keeps its samples under its `folder`. */
struct error *time_outputs_variable(const char *root, const char *folder, uid_t user,
                                    const char **value);

/* Call it now and then while the program runs. */
void time_outputs_step(void);

/* Call these after the program has ended. Failures are printed, not returned, since the exit status
 * must be the program's. */
void time_outputs_write(pid_t program);
void time_outputs_summarise(void);

void time_outputs_free(void);
