#include "shim/recording/time_session.h"

#include "shim/base/critical.h"
#include "shim/base/environment.h"
#include "shim/base/log.h"
#include "shim/base/run.h"
#include "shim/cpu/cpu_timer.h"
#include "shim/heap/sample_interval.h"
#include "shim/loader/go.h"
#include "shim/loader/next.h"
#include "shim/output/cpu_file.h"
#include "shim/reach/tracking.h"
#include "shim/recording/recorder.h"
#include "shim/recording/thread_timers.h"
#include "shim/recording/time_settings.h"
#include "shim/time/time_store.h"
#include "shim/wall/wall_sampler.h"

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>

enum {
    /* A wrapper such as env or a shell spends less before its exec. */
    LEAST_CPU_AT_EXEC = 50000000,
    /* Checkpoints come this often, unless they would take more than their share of the time. */
    CHECKPOINT_GAP = 250000000,
    CHECKPOINT_SHARE = 200,
};

/* Under lock_time_session. */
static struct {
    struct time_filter filter;
    bool is_for_attach;
    uint64_t cpu_at_exec; /* CPU time at the last exec that failed */
} current;

static uint64_t checkpoint_due; /* on the monotonic clock */
static int pid; /* of the process that this state belongs to; 0 until time is first asked for */
static bool has_constructed, has_given_up;
static pthread_key_t end_key;
static bool has_end_key;

/* Whether time has been asked for in this very process. A vfork child, or one that ran no fork
 * handlers, has no timers. */
static bool is_in_use(void)
{
    int known = __atomic_load_n(&pid, __ATOMIC_ACQUIRE), now = known ? os_pid() : 0;
    return known && (now == known || now < 0);
}

static bool is_wall(void)
{
    return time_settings.run_wants_wall || (time_settings.file_is_wall && time_file.name[0]);
}

static void at_thread_end(void *unused)
{
    struct critical_section section;
    (void)unused;
    if (!is_in_use() || !critical_try(&section, &lock_timed_threads))
        return;
    struct timed_thread *thread = timed_threads_self();
    if (thread)
        thread_timers_remove(thread);
    critical_end(&section);
}

void time_session_add_thread(uintptr_t routine)
{
    struct critical_section section;
    /* A thread that an attach has borrowed may not allocate, as a key can. It is adopted. */
    if (!is_in_use() || !has_end_key || thread_self.may_not_wait ||
        pthread_setspecific(end_key, &end_key) != 0 || !critical_try(&section, &lock_timed_threads))
        return;
    thread_timers_add_self(routine);
    critical_end(&section);
}

/* The part of starting that a signal handler could not do. */
static void prepare(bool complain)
{
    bool was_busy = thread_enter();
    log_remember_stderr();
    time_settings_read_options(complain);
    if (!run.generation)
        log_show_progress(complain && environment_option(OPTION_VERBOSE, false) >= 0);
    has_end_key = has_end_key || pthread_key_create(&end_key, at_thread_end) == 0;
    time_file.pid = os_pid();
    __atomic_store_n(&pid, time_file.pid, __ATOMIC_RELEASE);
    time_session_add_thread(thread_id() == pid ? getauxval(AT_ENTRY) : 0);
    thread_leave(was_busy);
}

static void note_start_call(const struct elf_object *object, const char *name, void **slot,
                            void *is_called)
{
    (void)slot;
    *(bool *)is_called |= strncmp(name, "ProfilerStart", strlen("ProfilerStart")) == 0 &&
                          !elf_object_is_shim(object->dynamic);
}

/* Only for the process's only thread. */
static bool may_call_profiler_start(void)
{
    bool is_called = false;
    struct elf_object object;
    for (const struct link_map *link = elf_object_list(); link; link = link->l_next) {
        elf_object_open_link(&object, link);
        elf_object_imports(&object, note_start_call, &is_called);
    }
    return is_called;
}

bool time_session_wants_threads(void)
{
    time_session_construct(); /* another library's constructor may start threads before ours runs */
    /* A thread can be lent a signal stack only as it starts, maybe long before the profile. */
    if (has_constructed && !pid && !thread_id_offset && !next.ProfilerStop &&
        thread_is_programs_only() && may_call_profiler_start())
        prepare(false);
    return is_in_use();
}

static bool has_failed(int error, const char *what, const char *path)
{
    if (error)
        log_warning("cannot %s%s: %s", what, path, os_error_text(error));
    return error;
}

/* A program that is killed cannot write CPUPROFILE's file, so that is brought up to date as it
 * runs. The thread may not wait. */
static void make_checkpoint(void)
{
    const uint64_t now = os_now();
    if (now < __atomic_load_n(&checkpoint_due, __ATOMIC_RELAXED) ||
        !lock_acquire(&lock_time_session))
        return;
    if (accounts_table && time_file.is_from_variable && time_file.name[0])
        cpu_file_replace(time_file_path(""), accounts_table, time_settings.file_is_wall);
    const uint64_t gap = (os_now() - now) * CHECKPOINT_SHARE;
    __atomic_store_n(&checkpoint_due, now + (gap > CHECKPOINT_GAP ? gap : CHECKPOINT_GAP),
                     __ATOMIC_RELAXED);
    lock_release(&lock_time_session);
}

static uint64_t take_sample(const ucontext_t *context, bool was_busy)
{
    struct timed_thread *thread = timed_threads_self();
    if (!thread)
        return 0;
    const uint64_t spent = accounts_add_running(thread, context, was_busy);
    /* Writing takes more stack than an adopted thread may have. */
    if (!was_busy && !thread->is_adopted && !wall_sampler_is_wanted())
        make_checkpoint();
    return spent;
}

/* This and end_recording need lock_time_session. */
static bool begin_recording(void)
{
    struct time_table *table;
    const char *folder = time_settings.run_folder[0] ? time_settings.run_folder : NULL;
    int error = has_given_up ? ENOENT : time_store_create(folder, time_settings.period, &table);
    /* The folder goes when `heapsamp run` ends, which a daemon outlives. */
    if (error == ENOENT ||
        has_failed(error, folder ? "record time in " : "record time", folder ?: ""))
        return false;
    time_store_add_program(table);
    current.cpu_at_exec = 0;
    const bool has_checkpoints = time_file.is_from_variable && time_file.name[0];
    __atomic_store_n(&checkpoint_due, has_checkpoints ? os_now() + CHECKPOINT_GAP : UINT64_MAX,
                     __ATOMIC_RELAXED);
    bool has_begun = thread_timers_start(table, time_settings.period, current.filter, take_sample);
    if (has_failed(has_begun ? 0 : EPERM, "handle the CPU timers' signal", ""))
        time_store_release(table);
    run.favours_time = sample_interval.favours_time = has_begun && !tracking_is_on;
    if (has_begun && is_wall())
        wall_sampler_start(time_settings.period, time_settings.depth,
                           (struct wall_sampler_calls){thread_timers_adopt, thread_timers_remove,
                                                       make_checkpoint});
    return has_begun;
}

static void warn(const char *sentence)
{
    log_warning("%s", sentence);
}

static void end_recording(void)
{
    struct time_table *table = accounts_table;
    if (!table)
        return;
    wall_sampler_stop();
    run.favours_time = sample_interval.favours_time = false;
    bool is_unused = thread_timers_stop(is_wall());

    if (time_file.name[0]) {
        struct cpu_file_totals totals;
        /* gperftools' words, which scripts may look for. */
        if (time_file_write(table, "", &totals))
            log_progress("PROFILE: interrupts/evictions/bytes = %lu/0/%lu", totals.samples,
                         totals.bytes);
        time_table_explain_gaps(table, warn);
    }
    if (is_unused)
        time_store_release(table);
}

/* Needs lock_time_session. A child's file waits until its end, since most children soon exec. */
static bool begin_from_variables(bool is_child)
{
    current.filter = (struct time_filter){0};
    time_file.is_from_variable = true;
    memcpy(time_file.name, time_settings.variable_path, sizeof time_file.name);
    if (time_file.name[0] && !is_child &&
        has_failed(cpu_file_create(time_file_path("")), "write the CPU profile ",
                   time_file_path("")))
        time_file.name[0] = '\0';
    return (time_file.name[0] || time_settings.run_folder[0]) && begin_recording();
}

static void on_toggle(int number)
{
    struct critical_section section;
    (void)number;
    if (!is_in_use() || !critical_try(&section, &lock_time_session))
        return;
    if (accounts_table) {
        end_recording();
    } else {
        time_file.toggles++;
        begin_from_variables(false);
    }
    critical_end(&section);
}

/* Returns whether recording is to wait for CPUPROFILESIGNAL. */
static bool handle_toggle(bool complain)
{
    int number = (int)environment_option(OPTION_CPU_SIGNAL, complain);
    void *before = number ? os_signal_handler(number) : NULL;
    if (number && (before == SIG_DFL || before == SIG_IGN))
        os_handle_signal(number, on_toggle, 0);
    else if (number && complain)
        log_warning("signal %d is in use; choose another CPUPROFILESIGNAL", number);
    return number;
}

/* Go without cgo starts its threads by itself, takes every signal, and exits past libc. */
static void warn_of_own_threads(void)
{
    if (go_is_without_cgo())
        log_warning("%s is a Go program without cgo, whose threads cannot be sampled; use Go's "
                    "runtime/pprof",
                    (const char *)getauxval(AT_EXECFN));
}

void time_session_construct(void)
{
    if (!next.libc.dynamic) /* musl */
        return;
    if (__atomic_load_n(&has_constructed, __ATOMIC_RELAXED) ||
        __atomic_exchange_n(&has_constructed, true, __ATOMIC_RELAXED))
        return;
    int saved = errno;
    const bool is_child = time_settings_read_variables();
    struct critical_section section;
    if (time_settings.variable_path[0] || time_settings.run_folder[0]) {
        modules_find_all();
        warn_of_own_threads();
        prepare(!is_child);
        if (!handle_toggle(!is_child) && critical_try(&section, &lock_time_session)) {
            begin_from_variables(time_file.adds_pid);
            critical_end(&section);
        }
    }
    errno = saved;
}

bool time_session_start(const char *path, struct time_filter filter)
{
    time_session_construct();
    time_session_after_fork();
    struct critical_section section;
    modules_find_all();
    if (!path || !*path || !critical_try(&section, &lock_time_session))
        return false;
    bool has_begun = false;
    if (!accounts_table) {
        prepare(true);
        struct emitter out = emit_into(time_file.name, sizeof time_file.name);
        os_absolute_path(&out, path);
        emit_string(time_file.given_name, sizeof time_file.given_name, "%s", path);
        current.filter = filter;
        time_file.is_from_variable = time_file.adds_pid = false;
        has_begun =
            emit_terminate(&out) && cpu_file_create(time_file.name) == 0 && begin_recording();
    }
    critical_end(&section);
    return has_begun;
}

void time_session_attach(void)
{
    has_constructed = true;
    time_session_after_fork();
    has_given_up = false;
    const char *text = environment_get(TIME_TABLE_VARIABLE),
               *folder = text ? strchr(text, '/') : NULL;
    struct critical_section section;
    if (!folder || !critical_try(&section, &lock_time_session))
        return;
    if (!accounts_table && !time_settings.variable_path[0] && !time_settings.run_folder[0]) {
        current.is_for_attach = true;
        time_settings.run_wants_wall = text[0] == 'w';
        emit_string(time_settings.run_folder, sizeof time_settings.run_folder, "%s", folder);
        modules_find_all();
        prepare(false);
        time_settings.follows_children = false;
        begin_from_variables(false);
    }
    critical_end(&section);
}

bool time_session_time_self(uintptr_t sp)
{
    struct critical_section section;
    if (!is_in_use() || !accounts_table)
        return true;
    if (!critical_try(&section, &lock_timed_threads))
        return false;
    thread_timers_start_self(sp);
    critical_end(&section);
    return true;
}

void time_session_discard_signals(void)
{
    if (is_in_use())
        cpu_timer_discard_signals();
}

bool time_session_detach(void)
{
    if (!current.is_for_attach)
        return true;
    time_session_after_fork();
    time_session_stop();
    if (accounts_table)
        return false;
    current.is_for_attach = time_settings.run_wants_wall = false;
    time_settings.run_folder[0] = '\0';
    return true;
}

void time_session_stop(void)
{
    lock_note_reentry();
    struct critical_section section;
    if (is_in_use() && critical_try(&section, &lock_time_session)) {
        end_recording();
        critical_end(&section);
    }
}

void time_session_give_up(const char *why)
{
    if (!is_in_use())
        return;
    has_given_up = true;
    if (__atomic_load_n(&accounts_table, __ATOMIC_ACQUIRE))
        log_warning("the time profile ends here: %s", why);
    time_session_stop();
}

void time_session_flush(void)
{
    struct critical_section section;
    if (!is_in_use() || !critical_try(&section, &lock_time_session))
        return;
    if (accounts_table && time_file.name[0]) {
        thread_timers_settle();
        time_file_write(accounts_table, "", NULL);
    }
    critical_end(&section);
}

/* The next program will write to the same CPUPROFILE, so this one's file gets the program's name as
 * a suffix. A search along PATH tries exec many times, and the file is written only once. */
void time_session_before_exec(void)
{
    struct critical_section section;
    if (!is_in_use() || !critical_try(&section, &lock_time_session))
        return;
    if (accounts_table) {
        thread_timers_settle();
        uint64_t spent =
            time_settings.file_is_wall ? accounts_table->elapsed : accounts_process_cpu();
        bool is_own_file = !time_file.is_from_variable && !time_file.adds_pid;
        if (time_file.name[0] &&
            (is_own_file || spent >= current.cpu_at_exec + LEAST_CPU_AT_EXEC)) {
            const char *program = (const char *)getauxval(AT_EXECFN),
                       *slash = strrchr(program, '/');
            char suffix[48];
            emit_string(suffix, sizeof suffix, ".%s", slash ? slash + 1 : program);
            time_file_write(accounts_table, is_own_file ? "" : suffix, NULL);
            current.cpu_at_exec = spent;
        }
    }
    critical_end(&section);
}

bool time_session_describe(struct time_session_state *state, char *path, size_t size)
{
    struct critical_section section;
    if (!is_in_use() || !critical_try(&section, &lock_time_session))
        return false;
    const struct time_table *table = accounts_table;
    if (table) {
        *state = (struct time_session_state){table->unix_time,
                                             __atomic_load_n(&table->samples, __ATOMIC_RELAXED)};
        bool is_as_given = !time_file.is_from_variable && !time_file.adds_pid;
        emit_string(path, size, "%s",
                    is_as_given         ? time_file.given_name
                    : time_file.name[0] ? time_file_path("")
                                        : "");
    }
    critical_end(&section);
    return table;
}

static bool change_wall_sampler(void (*change)(void))
{
    struct critical_section section;
    if (!is_in_use() || !critical_try(&section, &lock_time_session))
        return false;
    change();
    critical_end(&section);
    return true;
}

bool time_session_pause_thread(void)
{
    return change_wall_sampler(wall_sampler_pause);
}

void time_session_resume_thread(void)
{
    change_wall_sampler(wall_sampler_resume);
}

void time_session_after_fork(void)
{
    if (!pid || is_in_use())
        return;
    thread_self.id = 0;
    if (!run.generation) /* otherwise the heap profiler has seen to it */
        recorder_reset_after_fork();
    lock_reset_after_fork(&lock_time_session);
    lock_reset_after_fork(&lock_timed_threads);
    struct time_table *parents = accounts_table;
    accounts_table = NULL;
    if (parents)
        time_store_release(parents);
    timed_threads_forget();
    cpu_timer_forget();
    wall_sampler_forget();
    time_file.pid = pid = os_pid();
    time_file.adds_pid = true;
    time_session_add_thread(0);
    struct critical_section section;
    if (parents && time_settings.follows_children && critical_try(&section, &lock_time_session)) {
        begin_recording();
        critical_end(&section);
    }
}

uint64_t time_session_bytes(void)
{
    return __atomic_load_n(&accounts_table, __ATOMIC_ACQUIRE) ? TIME_TABLE_MOST_BYTES : 0;
}
