#include "shim/output/scan_tool.h"

#include "common/scan/doorbell.h"
#include "common/units.h"
#include "shim/base/environment.h"
#include "shim/base/lock.h"
#include "shim/base/run.h"
#include "shim/output/exit_wait.h"
#include "shim/output/live_writer.h"

#include <fcntl.h>
#include <sys/mman.h>

#define POLL_TIME (20 * MILLISECOND)
#define INTRODUCTION_TIME (200 * MILLISECOND)
#define ANSWER_TIME (5000 * MILLISECOND)

static struct doorbell *bell;

/* The tool may have ended and its pid be another's, so the name is checked before anything is
 * opened. */
void scan_tool_connect(void)
{
    static const char NAME[] = "/memfd:" DOORBELL_NAME;
    const char *path = environment_get(DOORBELL_VARIABLE);
    char name[sizeof NAME];
    if (!path || OS_CALL(SYS_readlinkat, AT_FDCWD, path, name, sizeof name) != sizeof name ||
        memcmp(name, NAME, sizeof NAME - 1) != 0)
        return;
    int file = os_open(path, O_RDWR, 0);
    if (file < 0)
        return;
    long page = OS_CALL(SYS_mmap, 0, sizeof *bell, PROT_READ | PROT_WRITE, MAP_SHARED, file);
    bell = page > 0 && os_is_readable((uintptr_t)page) ? (struct doorbell *)page : NULL;
    os_close(file);
}

bool scan_tool_is_in_charge(const struct live_scan *live, uint64_t age)
{
    return live && doorbell_is_attended(bell) &&
           (bell->has_failed || live->reader == LIVE_TOOL_READS ||
            (live->reader == LIVE_NOT_SEEN && age < ANSWER_TIME));
}

/* Copies the live profile's part, after setting `is_ending` if asked. False if there is none. */
static bool look(struct live_scan *copy, bool is_ending)
{
    if (!doorbell_is_attended(bell) || !lock_acquire(&lock_tables))
        return false;
    struct live_scan *live = live_writer_scan(run_elapsed(os_now()));
    if (live) {
        live->is_ending |= is_ending;
        *copy = *live;
    }
    lock_release(&lock_tables);
    return live;
}

static bool has_heard(uint32_t rings)
{
    return (int32_t)(__atomic_load_n(&bell->heard, __ATOMIC_ACQUIRE) - rings) >= 0;
}

static void ring_and_wait(void)
{
    if (bell->has_failed)
        return;
    const uint32_t rings = doorbell_raise(&bell->rings);
    const uint64_t deadline = os_now() + INTRODUCTION_TIME;
    for (uint32_t news; news = __atomic_load_n(&bell->news, __ATOMIC_ACQUIRE),
                        !has_heard(rings) && os_now() < deadline;)
        doorbell_wait(&bell->news, news, POLL_TIME);
}

void scan_tool_introduce(void)
{
    struct live_scan live;
    if (look(&live, false) && live.reader == LIVE_NOT_SEEN)
        ring_and_wait();
}

static void describe_exec(struct doorbell_exec *exec, const char *program, char *const words[],
                          char *const variables[])
{
    exec->has_preload = exec->has_prefix = false;
    for (; variables && *variables; variables++) {
        exec->has_preload |=
            !strncmp(*variables, "LD_PRELOAD=", 11) && strstr(*variables, "heapsamp");
        exec->has_prefix |= !strncmp(*variables, "HEAPPROFILE=", 12);
    }
    struct emitter out = emit_into(exec->program, sizeof exec->program);
    if (strchr(program, '/'))
        os_absolute_path(&out, program);
    else
        emit_format(&out, "%s", program);
    emit_terminate(&out);
    out = emit_into(exec->command, sizeof exec->command);
    for (char *const *word = words; word && *word; word++)
        emit_format(&out, word == words ? "%s" : " %s", *word);
    emit_terminate(&out);
}

void scan_tool_announce_exec(int pid, const char *program, char *const words[],
                             char *const variables[])
{
    for (int i = 0; program && doorbell_is_attended(bell) && i < DOORBELL_EXECS; i++) {
        struct doorbell_exec *exec = &bell->execs[i];
        if (!__atomic_compare_exchange_n(&exec->pid, &(int32_t){0}, -1, false, __ATOMIC_ACQUIRE,
                                         __ATOMIC_RELAXED))
            continue;
        describe_exec(exec, program, words, variables);
        exec->parent = pid == os_pid() ? (int32_t)OS_CALL(SYS_getppid) : os_pid();
        __atomic_store_n(&exec->pid, pid, __ATOMIC_RELEASE);
        __atomic_add_fetch(&bell->exec_count, 1, __ATOMIC_RELEASE);
        if (i == DOORBELL_EXECS / 2)
            doorbell_raise(&bell->rings);
        return;
    }
}

bool scan_tool_wait_for_last(enum scan_failure *failure)
{
    struct live_scan live;
    if (!look(&live, true) || live.reader == LIVE_TOOL_MAY_NOT_READ)
        return false;
    const uint32_t rings = doorbell_raise(&bell->rings);
    for (const uint64_t began = os_now();; lock_show_progress(&lock_dump)) {
        const uint32_t news = __atomic_load_n(&bell->news, __ATOMIC_ACQUIRE);
        const bool was_heard = has_heard(rings);
        if (!look(&live, true) || (was_heard && live.reader != LIVE_TOOL_READS))
            return false;
        if (live.has_ended)
            return true;
        if (bell->has_failed || exit_wait_must_end() ||
            (!was_heard && os_now() - began > ANSWER_TIME)) {
            *failure = was_heard && !bell->has_failed ? SCAN_TOO_SLOW : SCAN_NO_SCANNER;
            return true;
        }
        doorbell_wait(&bell->news, news, POLL_TIME);
    }
}
