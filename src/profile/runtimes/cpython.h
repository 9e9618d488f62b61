#pragma once

#include "profile/runtimes/script_rules.h"

extern const struct script_rules cpython_scripts;
