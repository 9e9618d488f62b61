/* What the hooks of libheapsamp.a go on to call. The Makefile reads the rows of WRAPPED for the
 * linker's flags. The other hooks are left out: they serve only shared libraries, or would bring
 * parts of libc into every program that a static one cannot have. */
#include "shim/loader/archive.h"

#include <stddef.h>

/* clang-format off */
#define WRAPPED(ROW)                                                                               \
    ROW(malloc) ROW(free) ROW(calloc) ROW(realloc) ROW(posix_memalign) ROW(aligned_alloc)          \
    ROW(memalign) ROW(valloc) ROW(mmap) ROW(munmap) ROW(mremap) ROW(sbrk) ROW(brk)                 \
    ROW(_exit) ROW(fork) ROW(daemon) ROW(execve) ROW(execv) ROW(execvp) ROW(execvpe) ROW(fexecve)  \
    ROW(unshare) ROW(setns) ROW(setgid) ROW(setegid) ROW(setregid) ROW(setresgid) ROW(setuid)      \
    ROW(seteuid) ROW(setreuid) ROW(setresuid) ROW(setgroups) ROW(syscall) ROW(prctl) ROW(listen)   \
    ROW(pthread_setname_np) ROW(pthread_create) ROW(pthread_detach) ROW(pthread_join)              \
    ROW(pthread_tryjoin_np) ROW(pthread_timedjoin_np)

/* Not every musl has these. glibc has them in the same objects as mmap and malloc. */
#define WRAPPED_TOO(ROW) ROW(mmap64) ROW(pvalloc)
/* clang-format on */

#define CALLED(X) X(malloc_usable_size) X(pthread_atfork) X(at_quick_exit)

#define DECLARE_REAL(name) extern char __real_##name[];
#define DECLARE_WEAK(name) extern char __real_##name[] __attribute__((weak));
#define DECLARE(name) extern char of_##name[] __asm__(#name);
WRAPPED(DECLARE_REAL)
WRAPPED_TOO(DECLARE_WEAK)
CALLED(DECLARE)
extern char __curbrk[] __attribute__((weak));

#define REAL_ROW(name) {#name, __real_##name},
#define PLAIN_ROW(name) {#name, of_##name},
const struct archive_function archive_functions[] = {
    WRAPPED(REAL_ROW) WRAPPED_TOO(REAL_ROW) CALLED(PLAIN_ROW){"__curbrk", __curbrk}, {NULL, NULL}};
