/* Written for gperftools. It prints what it sees, for comparison between the two libraries. */
#include "scenario.h"
#include <gperftools/heap-profiler.h>

static void show(const char *when)
{
    long live_objects = 0, live_bytes = 0, objects = 0, bytes = 0;
    char *text = GetHeapProfile();
    int fields = sscanf(text, "heap profile: %ld: %ld [ %ld: %ld]", &live_objects, &live_bytes,
                        &objects, &bytes);
    /* gperftools counts the 1 MiB that it takes for this text. */
    printf("%s: running=%d fields=%d live=%ld files=%d%d%d\n", when, IsHeapProfilerRunning() != 0,
           fields, live_bytes % (1 << 20), access("api.0001.heap", F_OK) == 0,
           access("api.0002.heap", F_OK) == 0, access("api.0003.heap", F_OK) == 0);
    free(text);
}

int main(void)
{
    void *early = keep(malloc(999));
    HeapProfilerDump("off");
    show("before");
    HeapProfilerStart("api");
    HeapProfilerStart("ignored");
    free(early);
    void *first = keep(malloc(1000));
    leak(3, 500);
    HeapProfilerDump("one");
    show("started");
    HeapProfilerStop();
    HeapProfilerStop();
    show("stopped");
    HeapProfilerStart("api");
    free(first);
    leak(2, 70);
    HeapProfilerDump("two");
    show("restarted");
    return 0;
}
