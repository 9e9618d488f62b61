/* Numbers for people. The text lives in the returned value, so use it within the expression:
 * printf("%s", readable_bytes(size).text). */
#pragma once

struct readable {
    char text[48];
};

struct readable readable_bytes(double bytes);     /* "512 B", "39.1 MiB" */
struct readable readable_count(double count);     /* "12,345" */
struct readable readable_seconds(double seconds); /* "250 ms", "12.5 s", "3.20 h" */

/* By a profile's own unit: "bytes", "nanoseconds" and the like. Any other is a count. */
struct readable readable_value(double value, const char *unit);

/* The same, with "+" before a positive value. */
struct readable readable_change(double value, const char *unit);

/* For sentences: an interned size, and a count with its noun, as "1 site" or "1,024 sites". */
const char *readable_size(double bytes);
const char *readable_counted(double count, const char *noun);

/* The seconds in one `unit`, or 0 if it is not a unit of time. */
double readable_unit_seconds(const char *unit);
