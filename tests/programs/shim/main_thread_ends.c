/* The main thread ends first. Its successor waits until /proc/self has lost its memory figures. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *outlive(void *unused)
{
    (void)unused;
    for (int tries = 0; tries < 10000; tries++) {
        FILE *statm = fopen("/proc/self/statm", "r");
        if (!statm)
            break;
        if (fgetc(statm) == '0')
            exit(0);
        fclose(statm);
        usleep(1000);
    }
    exit(1);
}

int main(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, outlive, NULL) != 0)
        return 1;
    pthread_exit(NULL);
}
