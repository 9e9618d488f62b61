/* Lets a prefix stand for one snapshot, in the commands that read a single profile. */
#pragma once

/* The last snapshot of the prefix's first process. If that only launched the real program, as a
 * shell does, it is the last of the process with the highest peak, and a warning says so.
 * An operand that is a file, or that has no snapshots, is returned as it is. */
const char *series_last(const char *operand);
