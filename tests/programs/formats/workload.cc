/* For other profilers: keeps 3 MB from malloc and 1 MB from new, frees 2 MB, and with an argument
 * spends that many milliseconds of processor time. */
#include <cstdlib>
#include <ctime>

void *volatile kept;

extern "C" __attribute__((noinline)) void keep_malloc()
{
    kept = malloc(30000);
}

extern "C" __attribute__((noinline)) void keep_new()
{
    kept = new char[10000];
}

extern "C" __attribute__((noinline)) void churn()
{
    kept = calloc(20000, 1);
    free(kept);
    kept = nullptr;
}

extern "C" __attribute__((noinline)) void spin(long milliseconds)
{
    while (clock() < milliseconds * (CLOCKS_PER_SEC / 1000))
        for (int i = 0; i < 1000000; i++)
            kept = nullptr;
}

int main(int count, char **words)
{
    for (int i = 0; i < 100; i++) {
        keep_malloc();
        keep_new();
        churn();
    }
    spin(count > 1 ? strtol(words[1], nullptr, 10) : 0);
    return kept != nullptr;
}
