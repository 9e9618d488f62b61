/* Whether the kernel lets the tool trace a process, and if not, which rule is in the way. */
#pragma once

#include "process/process.h"
#include "util/error.h"

/* It touches nothing. The error names the cause and the remedy. */
struct error *permission_check(const struct process *process);

/* `capability` is a CAP_ constant. */
bool permission_has_capability(int capability);
