/* Numbers in the text of /proc, which the shim and the tool both read. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum { PROC_STAT_STATE = 3, PROC_STAT_THREADS = 20, PROC_STAT_STARTED = 22 };

/* Reads the digits at `*cursor`, which may be none, and moves past them. `base` is 10 or 16. */
uint64_t proc_text_number(const char **cursor, unsigned base);

/* The text from the start of a field of /proc/PID/stat, or "" if there is no such field. */
const char *proc_text_stat_field(const char *stat, int field);
uint64_t proc_text_stat_number(const char *stat, int field);

/* The number that follows `key`, such as "\nVmSwap:", and any blanks; 0 if there is none. */
uint64_t proc_text_number_after(const char *text, const char *key, unsigned base);

static inline uint64_t proc_text_status_number(const char *status, const char *key)
{
    return proc_text_number_after(status, key, 10);
}

/* Resident and anonymous bytes, from /proc/PID/statm. */
void proc_text_memory(const char *statm, uint64_t page_size, uint64_t *rss, uint64_t *anonymous);

/* One line of /proc/PID/maps. */
struct proc_text_mapping {
    uint64_t start, end, offset, inode;
    bool is_readable, is_writable, is_executable, is_shared;
    const char *path; /* the rest of the line, which may be empty */
};

/* False for any other line, such as one of smaps' figures. */
bool proc_text_mapping(const char *line, struct proc_text_mapping *mapping);

/* Makes one string of the `length` bytes of a cmdline file, and returns its length. A program that
 * sets its title pads it with blanks or zeros. `text` has room for a terminator. */
size_t proc_text_title(char *text, size_t length);

/* /proc/ID/syscall, of a thread that is blocked in the kernel. */
struct proc_text_call {
    long number; /* -1 outside a system call */
    uint64_t arguments[6], sp, pc;
};

/* False if the thread is running. */
bool proc_text_call(const char *text, struct proc_text_call *call);
