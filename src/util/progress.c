#include "util/progress.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "util/intern.h"
#include "util/terminal.h"
#include "util/text.h"

/* What the line needs besides its label. */
enum { OTHER_COLUMNS = 28 };

/* A thread draws the line, since much of the time passes inside libraries. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t ended;
    pthread_t thread;
    const char *label; /* NULL when the thread is to end, or there is none. */
    const char *_Atomic inner_label;
    _Atomic int percent;
    size_t depth;
    bool visible;
} state = {.lock = PTHREAD_MUTEX_INITIALIZER, .ended = PTHREAD_COND_INITIALIZER};

static void *draw(void *unused)
{
    struct timespec due;
    clock_gettime(CLOCK_REALTIME, &due);
    pthread_mutex_lock(&state.lock);
    for (int seconds = 1; state.label; seconds++) {
        due.tv_sec++;
        while (state.label && pthread_cond_timedwait(&state.ended, &state.lock, &due) == 0)
            continue;
        if (!state.label)
            break;
        char share[16] = "";
        if (state.percent)
            snprintf(share, sizeof(share), "%d%%, ", state.percent);
        fprintf(stderr, "heapsamp: %s (%s%d s)\033[K\r", state.inner_label ?: state.label, share,
                seconds);
        state.visible = true;
    }
    pthread_mutex_unlock(&state.lock);
    return unused;
}

void progress_begin(const char *format, ...)
{
    if (state.depth++)
        return;
    size_t columns = terminal_of(stderr).columns;
    pid_t foreground = columns ? tcgetpgrp(STDERR_FILENO) : -1;
    if (columns <= OTHER_COLUMNS || (foreground > 0 && foreground != getpgrp()))
        return;
    char *label = MEMORY_FORMAT_ARGUMENTS(format);
    state.label = text_fit(text_printable(intern(label)), columns - OTHER_COLUMNS);
    state.percent = 0;
    free(label);
    if (pthread_create(&state.thread, NULL, draw, NULL) != 0)
        state.label = NULL;
}

void progress_step(size_t done, size_t total)
{
    if (state.depth == 1 && total)
        state.percent = (int)(100.0 * done / total);
}

void progress_relabel(const char *label, size_t done, size_t total)
{
    bool is_shown = label && state.label;
    state.inner_label =
        is_shown ? text_fit(label, terminal_of(stderr).columns - OTHER_COLUMNS) : NULL;
    state.percent = total ? (int)(100.0 * done / total) : 0;
}

void progress_end(void)
{
    if (--state.depth || !state.label)
        return;
    pthread_mutex_lock(&state.lock);
    state.label = NULL;
    pthread_cond_signal(&state.ended);
    pthread_mutex_unlock(&state.lock);
    pthread_join(state.thread, NULL);
    progress_erase();
}

void progress_erase(void)
{
    pthread_mutex_lock(&state.lock);
    if (state.visible)
        fputs("\033[K", stderr);
    state.visible = false;
    pthread_mutex_unlock(&state.lock);
}
