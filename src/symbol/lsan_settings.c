#include "symbol/lsan_settings.h"

#include "symbol/elf/constant_result.h"

/* A pass over the symbols costs less than the index by name, which most binaries never need. */
static uint64_t find_function(const struct symbol_table *table, const char *name)
{
    for (size_t i = 0; i < table->ranges.list.count; i++) {
        const struct range *range = &table->ranges.list.items[i];
        if (strcmp(table->symbols.items[range->value].name, name) == 0)
            return range->start;
    }
    return 0;
}

struct lsan_settings lsan_settings_of(const struct binary *binary)
{
    static const char suppressions[] = "__lsan_default_suppressions",
                      is_off[] = "__lsan_is_turned_off";
    const struct elf_file *file = &binary->file;
    struct lsan_settings settings = {0};
    uint64_t result = 0, function = find_function(&binary->symbols, suppressions);
    if (function && (!constant_result_of(file, function, &result) ||
                     (result && !(settings.suppressions = constant_result_string(file, result)))))
        settings.unread = suppressions;
    function = find_function(&binary->symbols, is_off);
    if (function && constant_result_of(file, function, &result))
        settings.is_off = result;
    else if (function)
        settings.unread = is_off;
    return settings;
}
