// Projects points through a camera matrix: multiply-adds and a division.
#include <stdint.h>
#include <stdio.h>

#define N 1024
float x[N], y[N], z[N], u[N], v[N];

__attribute__((noinline)) uint64_t kernel(void) {
    for (int i = 0; i < N; i++) {
        float scale = 1 / (0.1f * x[i] + 0.2f * y[i] + 0.9f * z[i] + 5);
        u[i] = (800 * x[i] + 3 * y[i] + 320 * z[i]) * scale;
        v[i] = (2 * x[i] + 800 * y[i] + 240 * z[i]) * scale;
    }
    return (int)(u[7] + v[9]);
}

static uint32_t next(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 32;
}

int main(void) {
    for (int i = 0; i < N; i++) {
        x[i] = next() % 100;
        y[i] = next() % 100;
        z[i] = next() % 100;
    }
    uint64_t checksum = 0;
    for (int round = 0; round < 97000; round++) {
        checksum += kernel();
        __asm__ volatile("" ::: "memory");
    }
    printf("%llu\n", (unsigned long long)checksum);
    return 0;
}
