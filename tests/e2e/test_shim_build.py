"""The library as a whole: its symbols, its stack use, its threads under ThreadSanitizer."""
import platform
import re
import subprocess

import pytest

from snapshot import Snapshot
from support import BUILD, SHIM, build, profile, series

EXPORTS = """
    malloc calloc realloc reallocarray free posix_memalign aligned_alloc memalign valloc pvalloc
    _Znwm _Znam _ZnwmRKSt9nothrow_t _ZnamRKSt9nothrow_t _ZnwmSt11align_val_t _ZnamSt11align_val_t
    _ZnwmSt11align_val_tRKSt9nothrow_t _ZnamSt11align_val_tRKSt9nothrow_t
    _ZdlPv _ZdaPv _ZdlPvm _ZdaPvm _ZdlPvRKSt9nothrow_t _ZdaPvRKSt9nothrow_t _ZdlPvSt11align_val_t
    _ZdaPvSt11align_val_t _ZdlPvmSt11align_val_t _ZdaPvmSt11align_val_t _ZdlPvSt11align_val_tRKSt9nothrow_t
    _ZdaPvSt11align_val_tRKSt9nothrow_t
    mmap mmap64 mremap munmap sbrk brk
    fork daemon _exit _Exit execl execle execlp execv execve execveat execvp execvpe fexecve
    dlclose __gmon_start__ __register_frame __deregister_frame
    prctl syscall pthread_setname_np sigaltstack setns unshare listen
    posix_spawn posix_spawnp chroot
    thrd_create
    pthread_create pthread_detach pthread_join pthread_tryjoin_np pthread_timedjoin_np pthread_clockjoin_np
    initgroups setegid seteuid setgid setgroups setregid setresgid setresuid setreuid setuid
    __lsan_ignore_object __lsan_disable __lsan_enable __lsan_do_leak_check __lsan_do_recoverable_leak_check
    __lsan_register_root_region __lsan_unregister_root_region
    HeapProfilerStart HeapProfilerStop HeapProfilerDump IsHeapProfilerRunning GetHeapProfile
    ProfilerStart ProfilerStartWithOptions ProfilerStop ProfilerFlush ProfilerEnable ProfilerDisable
    ProfilerRegisterThread ProfilerGetCurrentState ProfilerGetStackTrace ProfilingIsEnabledForAllThreads
    heapsamp_attach
    heapsamp_region_begin heapsamp_region_usage heapsamp_region_end heapsamp_region_save heapsamp_region_free
    heapsamp_record_alloc heapsamp_record_free _coz_get_counter __asan_default_options""".split()

# Before adding one, be sure that it neither allocates nor locks, or is kept out of the hooks.
ALLOWED_IMPORTS = """
    __errno_location getauxval environ __environ __libc_stack_end _r_debug __libc_single_threaded
    __libc_current_sigrtmin __libc_current_sigrtmax strerrordesc_np abort
    __stack_chk_fail __stack_chk_guard __getauxval
    memchr memmem memcmp bcmp memcpy memmove memset strchr strcmp strcspn strlen strncmp strnlen strpbrk
    strrchr strspn strstr __memcpy_chk __memmove_chk __memset_chk
    __cxa_atexit __register_atfork pthread_setcancelstate pthread_self pthread_once
    pthread_key_create pthread_setspecific pthread_attr_getdetachstate pthread_attr_getstack
    pthread_mutex_trylock pthread_mutex_unlock _dl_debug_addr dl_iterate_phdr
    getcontext makecontext swapcontext
    __cxa_allocate_exception __cxa_throw _ZSt15get_new_handlerv _ZTISt9bad_alloc _ZTVSt9bad_alloc
    __cxa_finalize _ITM_deregisterTMCloneTable _ITM_registerTMCloneTable""".split()


def symbols(flag):
    lines = subprocess.check_output(["nm", "-D", flag, SHIM], text=True).splitlines()
    return {line.split()[-1].split("@")[0] for line in lines}


def test_exported_and_imported_symbols():
    assert symbols("--defined-only") == set(EXPORTS)
    assert symbols("--undefined-only") - set(ALLOWED_IMPORTS) == set()


def test_it_loads_only_libc_and_binds_at_once():
    dynamic = subprocess.check_output(["readelf", "-d", SHIM], text=True)
    assert re.findall(r"NEEDED.*\[(.*)\]", dynamic) == ["libpthread.so.0", "libc.so.6"]
    assert "VERNEED" not in dynamic, "a version would tie it to the glibc that it was built on"
    assert "BIND_NOW" in dynamic and "libheapsamp.so.1" in dynamic


def test_a_sample_and_a_snapshot_use_under_2_kb_of_stack(tmp_path):
    command = [build("shim/details.c", "-Wl,-z,now"), "stack_use"]
    assert int(profile(command, tmp_path, live=1, live_dir=tmp_path, keep=2).stdout) < 2000
    assert len(series(tmp_path)) == 2


@pytest.mark.parametrize("interval, live", [("1", 1), ("auto", 1), ("1", 0)])
def test_the_tables_under_thread_sanitizer(tmp_path, interval, live):
    program = build(
        "shim/stress.c", "-fsanitize=thread", "-Wl,--no-as-needed", BUILD / "tsan/libheapsamp-tsan.so"
    )
    # Older sanitizers cannot cope with the wide address randomisation of newer kernels.
    plain_layout = ["setarch", platform.machine(), "-R"]
    if subprocess.run([*plain_layout, "true"], capture_output=True).returncode:
        plain_layout = []
    done = profile(
        [*plain_layout, program],
        tmp_path,
        LD_PRELOAD=None,
        HEAPPROFILE=None,
        sample_interval=interval,
        allocation_interval="512M",
        live=live,
        live_dir=tmp_path,
        mmap=1,
    )
    assert "ThreadSanitizer" not in done.stderr
    *earlier, last = map(Snapshot, series(tmp_path))
    assert earlier and last.totals[:2] == (0, 0)
    assert max(len(snapshot.sites) for snapshot in [*earlier, last]) > 1000
