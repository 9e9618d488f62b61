/* Walks from everything that can hold a block, the roots with the best names first. */
#pragma once

#include "inspect/walk.h"

void holding_walk(struct walk *walk);
