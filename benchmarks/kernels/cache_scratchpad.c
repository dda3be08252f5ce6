// Mixes a 512 KB scratchpad, as memory-hard hashes do: each read picks the next place.
#include <stdint.h>
#include <stdio.h>

#define N (1 << 16)
static uint64_t pad[N];

__attribute__((noinline)) uint64_t kernel(void) {
    uint64_t x = pad[0];
    for (int i = 0; i < 100000; i++) {
        uint64_t *place = &pad[x >> 48], old = *place;
        *place = x + i;
        x = (x ^ old) * 0x9e3779b97f4a7c15u;
    }
    return x;
}

static uint32_t next(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 32;
}

int main(void) {
    for (int i = 0; i < N; i++)
        pad[i] = next();
    uint64_t checksum = 0;
    for (int round = 0; round < 220; round++) {
        checksum += kernel();
        __asm__ volatile("" ::: "memory");
    }
    printf("%llu\n", (unsigned long long)checksum);
    return 0;
}
