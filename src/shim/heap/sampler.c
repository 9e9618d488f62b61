/* Fractions here are fixed-point, with 32 bits after the point. */
#include "shim/heap/sampler.h"

#include "shim/base/tuning.h"

#define ONE (1UL << 32)
#define LN_2 2977044472UL

static uint64_t run_seed, threads_seeded;

/* Steele, Lea and Flood's SplitMix. */
static uint64_t scramble(uint64_t bits)
{
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9UL;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebUL;
    return bits ^ bits >> 31;
}

static INLINED uint64_t next_random(void)
{
    if (!thread_self.random)
        thread_self.random = scramble(__atomic_load_n(&run_seed, __ATOMIC_RELAXED) +
                                      __atomic_add_fetch(&threads_seeded, 1, __ATOMIC_RELAXED));
    return scramble(thread_self.random += 0x9e3779b97f4a7c15UL);
}

void sampler_seed(uint64_t seed)
{
    __atomic_store_n(&run_seed, scramble(seed), __ATOMIC_RELAXED);
    thread_self.random = thread_self.interval = thread_self.bytes_until_slow_path = 0;
}

static uint64_t times(uint64_t a, uint64_t b)
{
    return (uint64_t)((unsigned __int128)a * b >> 32);
}

/* -ln(bits / 2^64), as (1 + zeros) ln 2 - ln m with m in [1, 2), and ln m = 2 artanh(z). */
static uint64_t negative_log(uint64_t bits)
{
    int zeros = __builtin_clzl(bits | 1);
    uint64_t m = (bits | 1) << zeros >> 32;
    uint64_t z = ((m - ONE / 2) << 32) / (m + ONE / 2), square = times(z, z);
    uint64_t series = ONE / 11 + times(square, ONE / 13);
    series = ONE / 7 + times(square, ONE / 9 + times(square, series));
    series = ONE + times(square, ONE / 3 + times(square, ONE / 5 + times(square, series)));
    return (uint64_t)(zeros + 1) * LN_2 - 2 * times(z, series);
}

static __attribute__((noinline)) uint64_t random_gap(uint64_t interval)
{
    return times(negative_log(next_random()), interval);
}

static INLINED void draw_gap(uint64_t interval)
{
    thread_self.interval = interval;
    thread_self.bytes_in_reserve = interval > 1 ? random_gap(interval) : 0;
}

static void disarm(void)
{
    thread_self.bytes_in_reserve += thread_self.bytes_until_slow_path;
    thread_self.bytes_until_slow_path = 0;
}

INLINED uint64_t sampler_decide(size_t size, uint64_t interval)
{
    disarm();
    if (!thread_self.interval)
        draw_gap(interval);
    if (thread_self.bytes_in_reserve > size) {
        thread_self.bytes_in_reserve -= size + 1;
        return 0;
    }
    uint64_t drawn_under = thread_self.interval;
    thread_self.interval = 0;
    return drawn_under;
}

INLINED void sampler_arm(uint64_t interval, uint64_t checkpoint)
{
    disarm();
    /* Gaps have no memory, so one may be dropped for a new one at any point. */
    if (thread_self.interval != interval)
        draw_gap(interval);
    uint64_t part =
        thread_self.bytes_in_reserve < checkpoint ? thread_self.bytes_in_reserve : checkpoint;
    thread_self.bytes_in_reserve -= part;
    thread_self.bytes_until_slow_path = part;
}

/* e^-x for x below 24, as a short series for x / 64, squared six times. */
static uint64_t negative_exp(uint64_t x)
{
    uint64_t power = ONE;
    for (uint64_t term = 6; term > 0; term--)
        power = ONE - times(power, x / 64) / term;
    for (int i = 0; i < 6; i++)
        power = times(power, power);
    return power;
}

/* 1 / (1 - e^-x), where x = span / interval. */
static uint64_t inverse_probability(uint64_t span, uint64_t interval)
{
    if (span >= 24 * interval)
        return ONE;
    uint64_t x = (span / interval << 32) + (span % interval << 32) / interval;
    if (x > ONE)
        return (uint64_t)(((unsigned __int128)1 << 64) / (ONE - negative_exp(x)));
    /* The Bernoulli series, which keeps its precision for tiny x. */
    uint64_t square = times(x, x), tail = ONE / 30240 - times(square, ONE / 1209600);
    tail = ONE / 12 - times(square, ONE / 720 - times(square, tail));
    return (interval << 32) / span + ONE / 2 + times(x, tail);
}

uint64_t sampler_thin(size_t size, uint64_t drawn_under, uint64_t wanted)
{
    if (wanted <= drawn_under || size >= 24 * wanted)
        return drawn_under;
    /* The chance to stay is at most (drawn_under + size + 1) / wanted, which settles most cases. */
    const uint64_t random = next_random() >> 32;
    if (times(random, wanted) > drawn_under + size + 1)
        return 0;
    uint64_t had = drawn_under == 1 ? ONE : inverse_probability(size + 1, drawn_under);
    return times(random, inverse_probability(size + 1, wanted)) < had ? wanted : 0;
}

INLINED struct sample_weight sampler_weigh(size_t size, size_t sampled_size, uint64_t interval)
{
    if (interval == 1)
        return (struct sample_weight){size, 1, 0};
    /* Rounding at random keeps the counters whole and the estimates unbiased. */
    uint64_t weight = inverse_probability(sampled_size + 1, interval), dither = next_random() >> 32;
    uint64_t bytes = (uint64_t)(((unsigned __int128)size * weight + dither) >> 32);
    return (struct sample_weight){bytes, (uint32_t)((weight + dither) >> 32),
                                  (uint32_t)(bytes - size)};
}
