/* The variables of CPython's modules, as roots. */
#pragma once

#include "inspect/walk.h"

/* Walks from them, those of __main__ first. Without CPython it does nothing. */
void python_globals_walk(struct walk *walk);
