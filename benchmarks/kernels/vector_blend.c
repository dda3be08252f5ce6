// Blends two 8-bit images through an alpha plane: widening multiplies and narrowing.
#include <stdint.h>
#include <stdio.h>

#define N 8192
static uint8_t front[N], back[N], alpha[N], out[N];

__attribute__((noinline)) uint64_t kernel(void) {
    for (int i = 0; i < N; i++)
        out[i] = (front[i] * alpha[i] + back[i] * (255 - alpha[i]) + 127) / 255;
    return out[N / 2];
}

static uint32_t next(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 32;
}

int main(void) {
    for (int i = 0; i < N; i++) {
        front[i] = next();
        back[i] = next();
        alpha[i] = next();
    }
    uint64_t checksum = 0;
    for (int round = 0; round < 22000; round++) {
        checksum += kernel();
        __asm__ volatile("" ::: "memory");
    }
    printf("%llu\n", (unsigned long long)checksum);
    return 0;
}
