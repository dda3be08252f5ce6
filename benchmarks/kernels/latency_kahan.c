// Sums doubles with compensation: four dependent additions for each.
#include <stdint.h>
#include <stdio.h>

#define N 4096
static double terms[N];

__attribute__((noinline)) uint64_t kernel(void) {
    double sum = 0, lost = 0;
    for (int i = 0; i < N; i++) {
        double term = terms[i] - lost, total = sum + term;
        lost = (total - sum) - term;
        sum = total;
    }
    return sum;
}

static uint32_t next(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 32;
}

int main(void) {
    for (int i = 0; i < N; i++)
        terms[i] = next() / 7.0;
    uint64_t checksum = 0;
    for (int round = 0; round < 5400; round++) {
        checksum += kernel();
        __asm__ volatile("" ::: "memory");
    }
    printf("%llu\n", (unsigned long long)checksum);
    return 0;
}
