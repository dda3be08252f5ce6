// Interleaves the bits of coordinates: shifts and masks.
#include <stdint.h>
#include <stdio.h>

#define N 2048
uint32_t points[N], codes[N];

__attribute__((noinline)) uint64_t kernel(void) {
    for (int i = 0; i < N; i++) {
        uint32_t v = points[i];
        v = (v & 0xff0000ff) | (v & 0x0000ff00) << 8 | (v >> 8 & 0x0000ff00);
        v = (v & 0xf00ff00f) | (v & 0x00f000f0) << 4 | (v >> 4 & 0x00f000f0);
        v = (v & 0xc3c3c3c3) | (v & 0x0c0c0c0c) << 2 | (v >> 2 & 0x0c0c0c0c);
        codes[i] = (v & 0x99999999) | (v & 0x22222222) << 1 | (v >> 1 & 0x22222222);
    }
    return codes[N / 2];
}

static uint32_t next(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 32;
}

int main(void) {
    for (int i = 0; i < N; i++)
        points[i] = next();
    uint64_t checksum = 0;
    for (int round = 0; round < 92000; round++) {
        checksum += kernel();
        __asm__ volatile("" ::: "memory");
    }
    printf("%llu\n", (unsigned long long)checksum);
    return 0;
}
