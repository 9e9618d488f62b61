/* System calls without libc's wrappers. Nothing here changes errno, allocates with malloc, is a
 * cancellation point, or goes through a function that a program is likely to replace. */
#pragma once

#include "common/emit.h"

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

/* OS_CALL(SYS_x, arguments…) returns the result, or minus an errno value. */
#define OS_CALL(...) OS_CALL_(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define OS_CALL_(number, a, b, c, d, e, f, ...)                                                    \
    os_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
long os_call(long number, long a, long b, long c, long d, long e, long f);

enum { OS_ARGUMENTS = 6 };

/* Once there is a guard, a call that it does not allow is not made, and gives -EPERM. */
typedef bool os_guard(long number, const long arguments[OS_ARGUMENTS]);
void os_set_guard(os_guard *allows);
bool os_may_call(long number, const long arguments[OS_ARGUMENTS]);
#define OS_MAY_CALL(number, ...) os_may_call(number, (const long[OS_ARGUMENTS]){__VA_ARGS__})

/* Only in the shim's debug build. A result other than 0 stands in for the kernel's. */
long os_debug_call(long number, const long arguments[OS_ARGUMENTS]);

/* Size of the kernel's signal set, for the rt_sig* calls. */
enum { OS_SIGNAL_SET_SIZE = 8 };

/* All but those that an instruction raises, which kill the process if they are blocked. */
#define OS_DEFERRABLE_SIGNALS                                                                      \
    (~(1UL << (SIGSEGV - 1) | 1UL << (SIGBUS - 1) | 1UL << (SIGSYS - 1) | 1UL << (SIGTRAP - 1)))

static inline uint64_t os_signal_bit(int number)
{
    return 1UL << (number - 1);
}

/* Blocks the signals in `mask` (bit 0 is signal 1), and returns the mask to restore. */
uint64_t os_block_signals(uint64_t mask);
void os_restore_signals(uint64_t mask);

/* Runs `work`, which opens files and closes them again, where the program cannot notice their
 * descriptors: see shim/base/private_files.h. Without a runner it just calls it. The functions
 * below that take a path and return no descriptor do this by themselves. */
typedef void os_file_runner(void (*work)(void *), void *context);
void os_set_file_runner(os_file_runner *runner);
void os_with_files(void (*work)(void *), void *context);

/* Close-on-exec. Returns a descriptor, or minus an errno value. */
int os_open(const char *path, int flags, int mode);
void os_close(int file);
void os_remove(const char *path);
long os_read(int file, void *buffer, size_t size);

/* Writes everything and returns 0, or an errno value. A closed pipe or RLIMIT_FSIZE raises no
 * signal. */
int os_write(int file, const char *text, size_t length);

/* Reads the start of a file as a string. Returns its length, or minus an errno value. */
long os_read_file(const char *path, char *buffer, size_t size);

/* Calls `visit` with each line of a file, without the newline, until that returns false. Returns
 * whether the whole file was visited. A line that does not fit in `buffer` ends the reading.
 * `path` may lie in `buffer`. */
bool os_read_lines(const char *path, char *buffer, size_t size,
                   bool (*visit)(const char *line, void *context), void *context);

/* Calls `visit` with each name in a folder. `buffer` is aligned to 8 and holds at least 512.
 * Returns false if the folder cannot be read. */
bool os_list_folder(const char *path, char *buffer, size_t size,
                    void (*visit)(int folder, const char *name, void *context), void *context);

/* Writes `path` in a form that survives a change of directory. */
void os_absolute_path(struct emitter *out, const char *path);

/* Has the kernel apply a FUTEX_OP_ operation to 32 aligned bits. False where we would fault. */
bool os_change_word(void *word, int operation, int operand);

/* Whether a store to the aligned word would succeed. The kernel is asked to add 0 to it. */
bool os_is_writable(void *word);

const char *os_error_text(int error);

/* /dev/zero, full, random or urandom, from which programs count on getting all they ask for. */
static inline bool os_is_endless_device(struct stat status)
{
    unsigned kind = minor(status.st_rdev);
    return S_ISCHR(status.st_mode) && major(status.st_rdev) == 1 &&
           (kind == 5 || (kind >= 7 && kind <= 9));
}
