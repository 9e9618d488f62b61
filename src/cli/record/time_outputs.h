/* `run --cpu` and `--wall`. Without either flag, these functions do nothing. */
#pragma once

#include <sys/types.h>

#include "cli/command.h"

extern const struct flag time_outputs_flags[];

bool time_outputs_are_asked(void);

/* Checks the files and tells the shim. Samples are kept under `live_folder` if they can be. */
struct error *time_outputs_prepare(const char *live_folder);

/* Call it now and then while the program runs. */
void time_outputs_step(void);

/* Call these after the program has ended. Failures are printed, not returned, since the exit status
 * must be the program's. */
void time_outputs_write(pid_t program);
void time_outputs_summarise(void);

void time_outputs_free(void);
