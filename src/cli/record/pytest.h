/* `run --pytest`. */
#pragma once

#include "util/error.h"

/* Sets the variables that make any pytest load the plugin, and cheaper defaults for the rest of the
 * run. Call it after settings_export. */
struct error *pytest_prepare(void);
