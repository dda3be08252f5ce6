// Encodes symbols with asymmetric numeral systems: a division in the chain of states.
#include <stdint.h>
#include <stdio.h>

#define N 4096
static uint8_t symbols[N];
static uint32_t frequency[16], below[16];

__attribute__((noinline)) uint64_t kernel(void) {
    uint32_t x = 1 << 16;
    for (int i = 0; i < N; i++) {
        uint32_t f = frequency[symbols[i]];
        x = (x / f << 12) + x % f + below[symbols[i]];
        x = x >> 8 | 1 << 16;
    }
    return x;
}

static uint32_t next(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 32;
}

int main(void) {
    for (int s = 0; s < 16; s++) {
        frequency[s] = 100 + next() % 156;
        below[s] = s ? below[s - 1] + frequency[s - 1] : 0;
    }
    for (int i = 0; i < N; i++)
        symbols[i] = next() % 16;
    uint64_t checksum = 0;
    for (int round = 0; round < 7500; round++) {
        checksum += kernel();
        __asm__ volatile("" ::: "memory");
    }
    printf("%llu\n", (unsigned long long)checksum);
    return 0;
}
