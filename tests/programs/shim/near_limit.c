/* Fills all but 4 MiB of a limit on memory with small blocks. The first argument is "v" or "d", as
 * for ulimit. With a second, it first asks for more than there is, and then for little. */
#include "../hazards/hazard.h"
#include <sys/resource.h>

enum { MIB = 1 << 20, TOTAL = 48 * MIB, SIZE = 56 };

int main(int count, char **words)
{
    size_t all, data;
    FILE *statm = fopen("/proc/self/statm", "r");
    CHECK(statm && fscanf(statm, "%zu %*u %*u %*u %*u %zu", &all, &data) == 2);
    const int is_data = *words[1] == 'd';
    const rlim_t limit = (is_data ? data : all) * (size_t)getpagesize() + TOTAL + 4UL * MIB;
    CHECK(setrlimit(is_data ? RLIMIT_DATA : RLIMIT_AS, &(struct rlimit){limit, limit}) == 0);
    if (count > 2) {
        leak_site();
        CHECK(!keep(malloc(TOTAL + 3UL * MIB)));
    }
    for (int i = 0; i < (count > 2 ? 1000 : TOTAL / (SIZE + 8)); i++)
        CHECK(keep(malloc(SIZE)));
    return 0;
}
