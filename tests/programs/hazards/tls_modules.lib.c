/* Library for tls_modules: a thread-local array too large for the static TLS area.
 * bump counts the calls made by the calling thread. */
static __thread volatile int counters[16384];

int bump(void)
{
    return ++counters[0];
}
