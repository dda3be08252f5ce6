// Iterates the logistic map: dependent floating-point multiplications.
#include <stdint.h>
#include <stdio.h>

static double population;

__attribute__((noinline)) uint64_t kernel(void) {
    double x = population;
    for (int i = 0; i < 10000; i++)
        x = 3.9 * x * (1 - x);
    population = x;
    return x * 1000;
}

static uint32_t next(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 32;
}

int main(void) {
    population = (next() % 800 + 100) / 1000.0;
    uint64_t checksum = 0;
    for (int round = 0; round < 2900; round++) {
        checksum += kernel();
        __asm__ volatile("" ::: "memory");
    }
    printf("%llu\n", (unsigned long long)checksum);
    return 0;
}
