/* What a program or library has built in for LeakSanitizer. */
#pragma once

#include "symbol/binary.h"

struct lsan_settings lsan_settings_of(const struct binary *binary);
