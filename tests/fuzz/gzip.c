/* The way of every file: unpacking, detection among all formats, and reading. */
#include <sys/mman.h>
#include <unistd.h>

#include "codec/codec.h"
#include "util/intern.h"

int LLVMFuzzerTestOneInput(const char *bytes, size_t size)
{
    int descriptor = memfd_create("input", 0);
    if (descriptor < 0 || write(descriptor, bytes, size) != (ssize_t)size)
        abort();
    struct profile profile;
    error_free(codec_read_file(intern_format("/proc/self/fd/%d", descriptor), &profile));
    close(descriptor);
    profile_free(&profile);
    intern_reset();
    return 0;
}
