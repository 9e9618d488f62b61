/* Library for dlclose_reload: three functions a page apart that differ only in frame size.
 * Each calls `work` from the same offset within its page. */
#define ENTRY(name, bytes)                                                                         \
    __attribute__((noipa, aligned(4096))) void name(void (*work)(void))                            \
    {                                                                                              \
        char frame[bytes];                                                                         \
        work();                                                                                    \
        __asm__ volatile("" : : "r"(frame) : "memory");                                            \
    }

ENTRY(small_frame_before, 256)
ENTRY(large_frame, 1 << 20)
ENTRY(small_frame_after, 256)
