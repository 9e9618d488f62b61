#include "shim/base/clock.h"

#include "shim/base/os.h"

enum { SPAN = 100000, CALIBRATION_TIME = 20000000, LONGEST_CALIBRATION = 1000000000 };

uint64_t clock_span, clock_tick_length;

static void calibrate(uint64_t time, uint64_t ticks)
{
    uint64_t length = ticks ? (time << 20) / ticks : 0;
    if (length) {
        __atomic_store_n(&clock_tick_length, length, __ATOMIC_RELAXED);
        __atomic_store_n(&clock_span, ((uint64_t)SPAN << 20) / length, __ATOMIC_RELEASE);
    }
}

uint64_t clock_read(void)
{
    uint64_t ticks = clock_ticks(), now = os_now();
    if (!__atomic_load_n(&clock_span, __ATOMIC_RELAXED)) {
        /* Until then, the thread's last reading stays as the start of the measurement. A reading
         * that was interrupted is of no use for either end of it. */
        uint64_t passed = now - thread_self.clock_time;
        if (passed < CALIBRATION_TIME || clock_ticks() - ticks > 10000)
            return now;
        if (passed < LONGEST_CALIBRATION)
            calibrate(passed, ticks - thread_self.clock_ticks);
    }
    thread_self.clock_ticks = clock_ticks();
    thread_self.clock_time = now;
    return now;
}
