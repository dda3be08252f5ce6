// Permutes 8 MB into bit-reversed order: misses that conflict in every cache.
#include <stdint.h>
#include <stdio.h>

#define HALF 10
#define N (1 << 2 * HALF)
static uint64_t data[N];
static uint32_t reversed[1 << HALF];

__attribute__((noinline)) uint64_t kernel(void) {
    for (uint32_t i = 0; i < N; i++) {
        uint32_t j = reversed[i % (1 << HALF)] << HALF | reversed[i >> HALF];
        if (i < j) {
            uint64_t kept = data[i];
            data[i] = data[j];
            data[j] = kept;
        }
    }
    return data[1];
}

static uint32_t next(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 32;
}

int main(void) {
    for (int i = 1; i < 1 << HALF; i++)
        reversed[i] = reversed[i / 2] / 2 | i % 2 << (HALF - 1);
    for (int i = 0; i < N; i++)
        data[i] = next();
    uint64_t checksum = 0;
    for (int round = 0; round < 14; round++) {
        checksum += kernel();
        __asm__ volatile("" ::: "memory");
    }
    printf("%llu\n", (unsigned long long)checksum);
    return 0;
}
