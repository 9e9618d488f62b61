/* Guesses which known name a mistyped one was meant to be. */
#pragma once

struct spelling_guess {
    const char *typed;
    const char *best; /* NULL while nothing has come close */
    unsigned edits;   /* a candidate must take fewer than this */
};

struct spelling_guess spelling_start(const char *typed);
void spelling_consider(struct spelling_guess *guess, const char *candidate);
