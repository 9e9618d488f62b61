#include "causal/region.h"

#include "common/os_call.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

struct causal_region *region;

struct causal_region *region_open(void)
{
    /* The path is a descriptor of the tool's. After the tool has gone, it could be anything. */
    const char *path = secure_getenv(CAUSAL_REGION_VARIABLE);
    struct stat status;
    if (!path || OS_CALL(SYS_newfstatat, AT_FDCWD, path, &status, 0) != 0 ||
        status.st_size != sizeof *region)
        return NULL;
    int file = os_open(path, O_RDWR, 0);
    if (file < 0)
        return NULL;
    long address = OS_CALL(SYS_mmap, 0, sizeof *region, PROT_READ | PROT_WRITE, MAP_SHARED, file);
    os_close(file);
    struct causal_region *mapped = address < 0 ? NULL : (struct causal_region *)address;
    if (!mapped || mapped->magic == CAUSAL_MAGIC)
        return mapped;
    OS_CALL(SYS_munmap, address, sizeof *region);
    return NULL;
}
