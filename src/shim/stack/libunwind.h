/* The second back end. It is the tests' reference, and is not safe in every program: see
 * docs/internals/architecture.md. */
#pragma once

#include "shim/stack/workspace.h"

bool libunwind_load(void);
void libunwind_walk(struct workspace *workspace);
