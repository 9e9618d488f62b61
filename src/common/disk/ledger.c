#include "common/disk/ledger.h"

#include "common/os_call.h"
#include "common/proc_text.h"
#include "common/series_name.h"

#include <errno.h>
#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#define MAGIC "# heapsamp_disk"

enum { TEXT_SIZE = 256, LONGEST_WAIT_MILLISECONDS = 1000 };

static char text[TEXT_SIZE], lock_path[PATH_MAX]; /* stacks may be small */

bool ledger_name(char *buffer, const char *beside, uint64_t tree)
{
    return emit_string(buffer, PATH_MAX, "%.*s.heapsamp-%016lx.disk",
                       series_name_folder_length(beside), beside, tree);
}

static bool read_from(int file, struct ledger *ledger)
{
    long length = os_read(file, text, sizeof text - 1);
    text[length > 0 ? length : 0] = '\0';
    *ledger = (struct ledger){
        .used = proc_text_status_number(text, " used="),
        .written = proc_text_status_number(text, " written="),
        .limit = proc_text_status_number(text, " limit="),
        .thinned = {proc_text_status_number(text, " snapshots="),
                    proc_text_status_number(text, " bytes="),
                    proc_text_status_number(text, " processes=")},
    };
    return strncmp(text, MAGIC, strlen(MAGIC)) == 0;
}

/* Its length never changes, so a full disk cannot cut it. */
static int write_to(int file, const struct ledger *ledger)
{
    emit_string(text, sizeof text,
                MAGIC " used=%020lu written=%020lu limit=%020lu snapshots=%020lu bytes=%020lu"
                      " processes=%020lu\n",
                ledger->used, ledger->written, ledger->limit, ledger->thinned.snapshots,
                ledger->thinned.bytes, ledger->thinned.processes);
    return os_write(file, text, strlen(text));
}

/* The lock is a file, since a program's seccomp filter need not allow flock. Its holder may have
 * been stopped or killed, so the wait has an end, after which the lock counts as taken over. */
static bool lock(const char *path)
{
    if (!emit_string(lock_path, sizeof lock_path, "%s.lock", path) ||
        !OS_MAY_CALL(SYS_unlinkat, AT_FDCWD))
        return false;
    int file = -EEXIST;
    for (int i = 0; i < LONGEST_WAIT_MILLISECONDS && file == -EEXIST; i++) {
        if (i)
            OS_CALL(SYS_ppoll, NULL, 0, &(struct timespec){.tv_nsec = 1000000});
        file = os_open(lock_path, O_WRONLY | O_CREAT | O_EXCL, 0666);
    }
    if (file >= 0)
        os_close(file);
    return file >= 0 || file == -EEXIST;
}

static void unlock(bool has_lock)
{
    if (has_lock)
        os_remove(lock_path);
}

bool ledger_read(const char *path, struct ledger *ledger)
{
    int file = os_open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW, 0);
    bool is_read = file >= 0 && read_from(file, ledger);
    if (file >= 0)
        os_close(file);
    return is_read;
}

void ledger_create(const char *path, uint64_t limit)
{
    bool has_lock = lock(path); /* so that nobody finds it empty */
    int file = os_open(path, O_WRONLY | O_CREAT | O_EXCL, 0666);
    if (file >= 0) {
        if (write_to(file, &(struct ledger){.used = limit, .limit = limit}))
            os_remove(path);
        os_close(file);
    }
    unlock(has_lock);
}

bool ledger_update(const char *path, ledger_change *change, const void *context,
                   struct ledger *result)
{
    int file = os_open(path, O_RDWR | O_NONBLOCK | O_NOFOLLOW, 0);
    if (file < 0)
        return false;
    bool has_lock = lock(path);
    bool is_done = read_from(file, result);
    if (is_done) {
        change(result, context);
        is_done = OS_CALL(SYS_lseek, file, 0, SEEK_SET) == 0 && !write_to(file, result);
    }
    os_close(file);
    unlock(has_lock);
    return is_done;
}
