/* Reads the latest scan from a live profile, with the same distrust as live_reader.h. */
#pragma once

#include "common/live_layout.h"

/* For the caller to free; NULL if there is none that is whole and sound. */
struct scan_result *live_scan_read(int file, uint64_t offset);
