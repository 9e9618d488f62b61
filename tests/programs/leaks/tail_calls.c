/* Functions that end by jumping into a library. With -DLIBRARY, the part that is a module of its
 * own. */
#include <jansson.h>
#include <stdlib.h>

#define APART __attribute__((noinline))

void own_in_library(json_t *object, json_t *value);

json_t *library_new(void);

#ifdef LIBRARY
/* A snapshot lists only the modules that some stack runs through. */
json_t *library_new(void)
{
    return json_array() ?: json_null();
}

void own_in_library(json_t *object, json_t *value)
{
    json_object_set_new(object, "library", value); /* own_in_library */
}
#else
json_t *kept;

APART static void own_append(json_t *array)
{
    json_array_append_new(array, json_null()); /* own_append */
}

APART void own_last_of_two(json_t *object, const char *key)
{
    json_object_set_new(object, key, json_true()); /* own_last_of_two */
}

APART void count_call(void)
{
    static volatile int calls;
    calls++;
}

/* Only one of its jumps can lead to the library. */
APART void first_of_two(json_t *object, const char *key)
{
    if (*key)
        own_last_of_two(object, key);
    else
        count_call();
}

/* The first of these jumps on inside the library, so the stack shows neither. */
APART void own_either(json_t *object, const char *key)
{
    if (*key)
        json_object_set_new(object, key, json_false());
    else
        json_object_clear(object);
}

/* It hands its result on, whatever its name. */
APART json_t *settings(const char *text)
{
    return json_loads(text, 0, NULL);
}

APART void own_result(void)
{
    kept = settings("[1, 2]");
}

int main(int count, char **words)
{
    json_t *array = library_new(), *object = json_object();
    for (int i = 0; i < 100 * count; i++)
        own_append(array);
    first_of_two(object, words[0]);
    own_either(object, words[0] + 1);
    own_in_library(object, array);
    own_result();
    exit(0);
}
#endif
