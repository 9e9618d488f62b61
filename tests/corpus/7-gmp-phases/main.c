// One helper with a leak, reached through a table from three stages in turn.
#include <gmp.h>
#include <stdio.h>

static unsigned long power_digits(unsigned long base, unsigned long exponent)
{
    mpz_t power;
    mpz_init(power); // Leak: no mpz_clear.
    mpz_ui_pow_ui(power, base, exponent);
    return mpz_sizeinbase(power, 10);
}

static unsigned long estimate(int i)
{
    return power_digits(3, 2000 + i % 100) / 2;
}

static unsigned long refine(int i)
{
    return power_digits(7, 3000 + i % 50) + 1;
}

static unsigned long verify(int i)
{
    return power_digits(11, 1000 + i % 10) % 9;
}

int main(void)
{
    unsigned long (*stages[])(int) = {estimate, refine, verify}, sum = 0;
    for (int i = 0; i < 9000; i++)
        sum += stages[i / 3000](i);
    printf("done %lu\n", sum);
}
