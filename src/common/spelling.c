#include "common/spelling.h"

#include <stddef.h>
#include <string.h>

enum { LONGEST = 63, MOST_EDITS = 3, SHORTEST_START = 3 };

static unsigned smaller(unsigned a, unsigned b)
{
    return a < b ? a : b;
}

/* Insertions, deletions, replacements and swaps of neighbours. */
static unsigned count_edits(const char *from, const char *to)
{
    unsigned char rows[3][LONGEST + 1] = {{0}};
    size_t from_length = strnlen(from, LONGEST), to_length = strnlen(to, LONGEST);
    for (size_t i = 0; i <= from_length; i++) {
        unsigned char *row = rows[i % 3], *above = rows[(i + 2) % 3],
                      *two_above = rows[(i + 1) % 3];
        for (size_t j = 0; j <= to_length; j++) {
            unsigned edits = (unsigned)(i + j);
            if (i && j)
                edits = smaller(smaller(above[j], row[j - 1]) + 1,
                                above[j - 1] + (from[i - 1] != to[j - 1]));
            if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1])
                edits = smaller(edits, two_above[j - 2] + 1U);
            row[j] = (unsigned char)edits;
        }
    }
    return rows[from_length % 3][to_length];
}

struct spelling_guess spelling_start(const char *typed)
{
    return (struct spelling_guess){typed, NULL,
                                   smaller((unsigned)(strlen(typed) + 2) / 3, MOST_EDITS) + 1};
}

void spelling_consider(struct spelling_guess *guess, const char *candidate)
{
    unsigned edits = count_edits(guess->typed, candidate);
    /* The start of a name is as good a clue as a near miss. */
    size_t length = strlen(guess->typed);
    if (length >= SHORTEST_START && strncmp(guess->typed, candidate, length) == 0)
        edits = smaller(edits, 1);
    if (edits < guess->edits) {
        guess->best = candidate;
        guess->edits = edits;
    }
}
