// Two overloads of one function.
#include <cstdlib>

void *volatile newest;

__attribute__((noinline)) void store(int count)
{
    newest = malloc(1000 + count);
}

__attribute__((noinline)) void store(const char *text)
{
    newest = malloc(2000 + *text);
}

int main(int count, char **)
{
    store(count);
    store("\2");
    return 0;
}
