#include "util/text_list.h"

#include "util/text.h"

bool text_list_matches(const char *const *patterns, size_t most, const char *text)
{
    for (size_t i = 0; text && i < most && patterns[i]; i++)
        if (text_matches(patterns[i], text))
            return true;
    return false;
}
