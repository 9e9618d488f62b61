/* Makes one kind of long transfer again and again, until stdin has a byte. None may fall short. */
#include "../hazards/hazard.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sendfile.h>

enum { SIZE = 4 << 20 };

static char buffer[SIZE];
static int zeros, source, sink;

static ssize_t move(const char *way)
{
    if (strcmp(way, "zeros") == 0)
        return read(zeros, buffer, SIZE);
    if (strcmp(way, "getrandom") == 0)
        return getrandom(buffer, SIZE, 0);
    lseek(sink, 0, SEEK_SET);
    return sendfile(sink, source, &(off_t){0}, SIZE);
}

int main(int count, char **words)
{
    zeros = open("/dev/zero", O_RDONLY);
    source = memfd_create("source", 0);
    sink = memfd_create("sink", 0);
    CHECK(count == 2 && write(source, buffer, SIZE) == SIZE);
    CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6);
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) == 0)
        CHECK(move(words[1]) == SIZE);
    return 0;
}
