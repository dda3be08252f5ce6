// Diffuses rounding error along a row of pixels: a chain through memory and a palette.
#include <stdint.h>
#include <stdio.h>

#define N 4096
int32_t row[N + 1];
static uint8_t pixels[N], nearest[1024];

__attribute__((noinline)) uint64_t kernel(void) {
    for (int i = 0; i < N; i++) {
        int32_t wanted = pixels[i] + row[i];
        row[i + 1] = (wanted - nearest[wanted & 1023]) * 7 / 16;
    }
    return row[N];
}

static uint32_t next(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 32;
}

int main(void) {
    for (int i = 0; i < N; i++)
        pixels[i] = next();
    for (int i = 0; i < 256; i++)
        nearest[i] = i / 51 * 51;
    uint64_t checksum = 0;
    for (int round = 0; round < 9100; round++) {
        checksum += kernel();
        __asm__ volatile("" ::: "memory");
    }
    printf("%llu\n", (unsigned long long)checksum);
    return 0;
}
