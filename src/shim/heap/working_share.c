#include "shim/heap/working_share.h"

#include "shim/base/os.h"
#include "shim/base/run.h"

#include <sys/resource.h>

enum { PERIOD = 50000000, LEAST_SHARE = WORKING_SHARE_WHOLE / 16 };

uint32_t working_share(uint64_t now)
{
    static uint64_t last_time, last_used;
    static long last_waits;
    static uint32_t share = WORKING_SHARE_WHOLE;
    if (now < last_time + PERIOD)
        return share;
    struct rusage usage = {0};
    OS_CALL(SYS_getrusage, RUSAGE_SELF, &usage);
    uint64_t used = os_time_used(&usage), passed = now - last_time;
    bool is_crowded = last_time && (usage.ru_nvcsw == last_waits || run.favours_time) &&
                      used > last_used && used - last_used < passed;
    share = is_crowded ? (uint32_t)((used - last_used) * WORKING_SHARE_WHOLE / passed)
                       : WORKING_SHARE_WHOLE;
    share = share > LEAST_SHARE ? share : LEAST_SHARE;
    last_time = now;
    last_used = used;
    last_waits = usage.ru_nvcsw;
    return share;
}
