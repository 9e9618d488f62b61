#include "symbol/lsan_settings.h"

#include "symbol/elf/constant_result.h"

struct lsan_settings lsan_settings_of(const struct binary *binary)
{
    static const char suppressions[] = "__lsan_default_suppressions",
                      is_off[] = "__lsan_is_turned_off";
    const struct elf_file *file = &binary->file;
    struct lsan_settings settings = {0};
    uint64_t result = 0, function = symbol_table_address_once(&binary->symbols, suppressions);
    if (function && (!constant_result_of(file, function, &result) ||
                     (result && !(settings.suppressions = constant_result_string(file, result)))))
        settings.unread = suppressions;
    function = symbol_table_address_once(&binary->symbols, is_off);
    if (function && constant_result_of(file, function, &result))
        settings.is_off = result;
    else if (function)
        settings.unread = is_off;
    return settings;
}
