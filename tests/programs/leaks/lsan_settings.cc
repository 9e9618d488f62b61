// Loses three tables. Macros choose what it has built in for LeakSanitizer.
#include <cstdlib>

extern "C" {
extern const char rules[];
const char rules[] = "# known\nrace:other\nleak:^known$\n";
int is_off = 1;

#ifdef SUPPRESSIONS
const char *__lsan_default_suppressions()
{
    return SUPPRESSIONS;
}
#endif

#ifdef IS_OFF
int __lsan_is_turned_off()
{
    return IS_OFF;
}
#endif
}

static void *volatile last;

namespace shop
{
template <class T> __attribute__((noinline)) const T *make(void (*)(int), unsigned long count)
{
    last = new T[count];
    return nullptr;
}
} // namespace shop

__attribute__((noinline)) void known()
{
    last = malloc(20000);
}

__attribute__((noinline)) void unknown()
{
    last = malloc(30000);
}

int main(int count, char **)
{
    shop::make<long>(nullptr, 1000 * count);
    known();
    unknown();
    last = nullptr;
}
