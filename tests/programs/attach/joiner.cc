/* At its first line of input a thread begins to wait in pthread_join. At the second that thread is
 * cancelled, which must run its destructor. */
#include <cstdio>
#include <pthread.h>
#include <unistd.h>

namespace
{

bool is_destroyed;
pthread_t main_thread;

struct guard {
    ~guard()
    {
        is_destroyed = true;
    }
};

void *join_main_thread(void *)
{
    guard mine;
    pthread_join(main_thread, nullptr);
    return nullptr;
}

void answer(const char *word)
{
    char line[16];
    puts(word);
    fflush(stdout);
    fgets(line, sizeof line, stdin);
}

} // namespace

int main()
{
    pthread_t thread;
    main_thread = pthread_self();
    answer("ready");
    pthread_create(&thread, nullptr, join_main_thread, nullptr);
    usleep(50000);
    answer("done");
    pthread_cancel(thread);
    pthread_join(thread, nullptr);
    return !is_destroyed;
}
