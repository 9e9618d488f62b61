// Four threads filter log lines with one compiled pattern.
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <pthread.h>
#include <stdio.h>

static pcre2_code *pattern;

static int is_server_error(const char *line)
{
    pcre2_match_data *match = pcre2_match_data_create_from_pattern(pattern, NULL);
    if (pcre2_match(pattern, (PCRE2_SPTR)line, PCRE2_ZERO_TERMINATED, 0, 0, match, NULL) < 0)
        return 0; // Leak: the match data, when there is no match.
    pcre2_match_data_free(match);
    return 1;
}

static void *filter(void *errors)
{
    for (int i = 0; i < 2000; i++) {
        char line[80];
        snprintf(line, sizeof line, "GET /item/%d %d", i, i % 10 ? 503 : 200);
        *(int *)errors += is_server_error(line);
    }
    return NULL;
}

int main(void)
{
    int code, errors[4] = {0}, total = 0;
    PCRE2_SIZE offset;
    pthread_t threads[4];
    pattern = pcre2_compile((PCRE2_SPTR) "^(\\w+) (\\S+) (5\\d\\d)$", PCRE2_ZERO_TERMINATED, 0,
                            &code, &offset, NULL);
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, filter, &errors[i]);
    for (int i = 0; i < 4; i++) {
        pthread_join(threads[i], NULL);
        total += errors[i];
    }
    pcre2_code_free(pattern);
    printf("errors %d\n", total);
}
