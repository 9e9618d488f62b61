/* The tool's scratch memory, which comes straight from the kernel. */
#pragma once

#include "target/scratch.h"

struct scratch pages_scratch(void);
