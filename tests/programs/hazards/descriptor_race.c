/* One thread closes and reopens its lowest descriptor over and over, and counts on the number.
 * A snapshot written in the background may not take that number, even for a moment. */
#include "hazard.h"
#include <fcntl.h>

int main(void)
{
    int lowest = open("/dev/null", O_RDONLY);
    for (int i = 0; i < 50000; i++)
        CHECK(close(lowest) == 0 && open("/dev/null", O_RDONLY) == lowest);
    leak_site();
    return 0;
}
