/* Preloaded into a server, it gives that a leak with a known size and line: 4000 bytes for each
 * read that holds the word "leak". */
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

void *volatile last_copy;

static __attribute__((noipa)) ssize_t inspect(const void *request, ssize_t length)
{
    if (length > 0 && memmem(request, (size_t)length, "leak", 4))
        last_copy = memset(malloc(4000), 1, 4000); /* leak */
    return length;
}

ssize_t read(int file, void *buffer, size_t size)
{
    return inspect(buffer, syscall(SYS_read, file, buffer, size));
}

ssize_t recv(int file, void *buffer, size_t size, int flags)
{
    return inspect(buffer, recvfrom(file, buffer, size, flags, NULL, NULL));
}
