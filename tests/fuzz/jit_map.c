#include "symbol/jit_map.h"
#include "util/intern.h"

int LLVMFuzzerTestOneInput(const char *bytes, size_t size)
{
    struct profile profile = {0};
    for (int bit = 0; bit < 64; bit += 3)
        profile_add_location(&profile, NO_MODULE, (uint64_t)1 << bit, NULL, 0);
    struct jit_map map = {0};
    jit_map_parse(&map, (struct input){.name = "input", .bytes = {bytes, bytes + size}});
    jit_map_name(&map, &profile);
    jit_map_free(&map);
    profile_free(&profile);
    intern_reset();
    return 0;
}
