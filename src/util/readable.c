#include "util/readable.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "util/intern.h"
#include "util/memory.h"

/* Three significant digits, or more if the number is 1000 or over. */
static struct readable with_unit(double value, const char *unit)
{
    struct readable result;
    int decimals = fabs(value) < 9.995 ? 2 : fabs(value) < 99.95 ? 1 : 0;
    snprintf(result.text, sizeof(result.text), "%.*f %s", decimals, value, unit);
    return result;
}

struct readable readable_bytes(double bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    size_t unit = 0;
    for (; fabs(bytes) >= 1023.5 && unit + 1 < COUNT_OF(units); unit++)
        bytes /= 1024;
    if (unit)
        return with_unit(bytes, units[unit]);
    struct readable result;
    /* Adding zero turns -0 into 0. */
    snprintf(result.text, sizeof(result.text), "%.0f B", round(bytes) + 0.0);
    return result;
}

struct readable readable_count(double count)
{
    char digits[32];
    int length = snprintf(digits, sizeof(digits), "%.20g", fabs(round(count)));
    struct readable result = {{0}};
    char *out = result.text;
    if (round(count) < 0)
        *out++ = '-';
    for (int i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0 && fabs(count) < 1e20)
            *out++ = ',';
        *out++ = digits[i];
    }
    return result;
}

struct readable readable_seconds(double seconds)
{
    static const struct {
        double from, size;
        const char *name;
    } units[] = {{172800, 86400, "d"}, {7200, 3600, "h"},       {120, 60, "min"},
                 {0.9995, 1, "s"},     {0.9995e-3, 1e-3, "ms"}, {0.9995e-6, 1e-6, "us"}};
    if (seconds == 0)
        return (struct readable){"0 s"};
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (fabs(seconds) >= units[i].from)
            return with_unit(seconds / units[i].size, units[i].name);
    return with_unit(seconds * 1e9, "ns");
}

double readable_unit_seconds(const char *unit)
{
    static const struct {
        const char *name, *symbol;
        double seconds;
    } units[] = {{"nanoseconds", "ns", 1e-9},
                 {"microseconds", "us", 1e-6},
                 {"milliseconds", "ms", 1e-3},
                 {"seconds", "s", 1}};
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (strcmp(unit, units[i].name) == 0 || strcmp(unit, units[i].symbol) == 0)
            return units[i].seconds;
    return 0;
}

struct readable readable_value(double value, const char *unit)
{
    if (strcmp(unit, "bytes") == 0)
        return readable_bytes(value);
    double seconds = readable_unit_seconds(unit);
    return seconds ? readable_seconds(value * seconds) : readable_count(value);
}

struct readable readable_change(double value, const char *unit)
{
    struct readable plain = readable_value(value, unit), result;
    snprintf(result.text, sizeof(result.text), "%s%.46s", value > 0 ? "+" : "", plain.text);
    return result;
}

const char *readable_size(double bytes)
{
    return intern(readable_bytes(bytes).text);
}

const char *readable_counted(double count, const char *noun)
{
    return intern_format("%s %s%s", readable_count(count).text, noun, round(count) == 1 ? "" : "s");
}
