/* Stops the program's other threads for a moment, since a register may hold the only pointer to a
 * block. A thread cannot trace its own process, so these run in a helper that shares its memory. */
#pragma once

#include "common/scan_record.h"
#include "shim/reach/scratch.h"

struct paused_thread {
    int id;
    int signal; /* that it was about to get */
    bool is_stopped;
    char name[RECORD_THREAD_NAME_SIZE];
    uintptr_t sp, thread_pointer;  /* `sp` is below any red zone */
    size_t first_word, word_count; /* its registers */
};

struct paused_process {
    int pid;
    SCRATCH_ARRAY(struct paused_thread) threads; /* the scanning one first */
    SCRATCH_ARRAY(uintptr_t) words;
    SCRATCH_ARRAY(uintptr_t) epoll_data; /* which only the kernel holds */
    uint32_t progress;                   /* moves while threads are being stopped */
    bool has_restarted_timeout;
};

/* Adds the calling thread, with these words as its registers. */
void pause_add_self(struct paused_process *process, uintptr_t sp, const uintptr_t *words,
                    size_t count);

/* Call pause_resume afterwards, whatever the result. */
enum scan_obstacle pause_others(struct paused_process *process);
void pause_resume(const struct paused_process *process);

/* For the prctl hook. Under Yama the helper has to take the place of this tracer for a moment. */
void pause_note_allowed_tracer(unsigned long pid);
unsigned long pause_allowed_tracer(void);
