/* One thread closes and reopens its lowest descriptor over and over, and counts on the number.
 * Neither a snapshot in the background nor one by another thread may take that number, even for a
 * moment. */
#include "hazard.h"
#include <fcntl.h>

static volatile int is_done;

static void *set_off_snapshots(void *unused)
{
    for (int i = 0; i < 8; i++)
        surge();
    is_done = 1;
    return unused;
}

int main(void)
{
    int lowest = open("/dev/null", O_RDONLY);
    for (int i = 0; i < 20000; i++)
        CHECK(close(lowest) == 0 && open("/dev/null", O_RDONLY) == lowest);
    pthread_t other = start(set_off_snapshots, NULL);
    while (!is_done) {
        CHECK(close(lowest) == 0);
        usleep(20);
        CHECK(open("/dev/null", O_RDONLY) == lowest);
    }
    join(other);
    leak_site();
    return 0;
}
