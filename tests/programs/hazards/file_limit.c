/* Limits file size to 64 bytes, a stand-in for a full disk, then allocates enough to set off a
 * dump. A dump that cannot be written must not end the program with SIGXFSZ or stall it. */
#include "hazard.h"
#include <sys/resource.h>

int main(void)
{
    struct rlimit tiny = {64, 64};
    CHECK(setrlimit(RLIMIT_FSIZE, &tiny) == 0);
    churn(256);
    surge();
    return 0;
}
