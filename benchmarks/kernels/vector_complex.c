// Multiplies interleaved complex floats: shuffles and multiply-adds.
#include <stdint.h>
#include <stdio.h>

#define N 1024
float x[2 * N], y[2 * N], z[2 * N];

__attribute__((noinline)) uint64_t kernel(void) {
    for (int i = 0; i < 2 * N; i += 2) {
        z[i] = x[i] * y[i] - x[i + 1] * y[i + 1];
        z[i + 1] = x[i] * y[i + 1] + x[i + 1] * y[i];
    }
    return (int)z[N];
}

static uint32_t next(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 32;
}

int main(void) {
    for (int i = 0; i < 2 * N; i++) {
        x[i] = next() % 64 + 1;
        y[i] = next() % 64 + 1;
    }
    uint64_t checksum = 0;
    for (int round = 0; round < 120000; round++) {
        checksum += kernel();
        __asm__ volatile("" ::: "memory");
    }
    printf("%llu\n", (unsigned long long)checksum);
    return 0;
}
