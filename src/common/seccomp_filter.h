/* Runs a seccomp filter as the kernel would. */
#pragma once

#include "common/os_call.h"

#include <linux/filter.h>

/* Whether the call would go through, neither refused nor punished. */
bool seccomp_filter_allows(const struct sock_fprog *program, long number,
                           const long arguments[OS_ARGUMENTS]);
