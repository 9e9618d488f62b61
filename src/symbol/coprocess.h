/* Another program that answers on its standard output what is asked on its standard input. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

/* A zeroed one is not running. */
struct coprocess {
    pid_t pid;
    FILE *answers;
    char *line;
    size_t capacity;
};

/* Looks for the program on PATH. It gets an empty environment, and its errors are discarded. */
bool coprocess_start(struct coprocess *process, const char *const *words);

/* Sends `question`, which may be empty, and returns the next line, which lasts until the next call.
 * NULL if the program has ended or is silent for too long. */
const char *coprocess_ask(struct coprocess *process, const char *question);

void coprocess_stop(struct coprocess *process);
