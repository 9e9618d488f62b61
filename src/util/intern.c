#include "util/intern.h"

#include <pthread.h>

#include "util/keyset.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct keyset strings;

const char *intern_bytes(const char *text, size_t size)
{
    pthread_mutex_lock(&lock);
    uint32_t number = keyset_add(&strings, text, size ? strnlen(text, size) : 0);
    const char *copy = strings.keys.items[number].bytes;
    pthread_mutex_unlock(&lock);
    return copy;
}

const char *intern(const char *text)
{
    return intern_bytes(text, strlen(text));
}

const char *intern_format(const char *format, ...)
{
    char *text = MEMORY_FORMAT_ARGUMENTS(format);
    const char *copy = intern(text);
    free(text);
    return copy;
}

const char *intern_folder(const char *path)
{
    const char *slash = strrchr(path, '/');
    return intern_bytes(path, slash ? slash + 1 - path : 0);
}

const char *intern_optional(const char *text)
{
    return text && *text ? intern(text) : NULL;
}

void intern_reset(void)
{
    pthread_mutex_lock(&lock);
    keyset_free(&strings);
    pthread_mutex_unlock(&lock);
}
