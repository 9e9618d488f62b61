/* This process's guide for scans. Each part of the shim keeps its own members up to date. */
#pragma once

#include "common/scan/guide.h"

extern struct guide guide __attribute__((visibility("hidden")));
