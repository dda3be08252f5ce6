// Sums random 256-byte rows of a 64 MB table: bursts of misses that overlap.
#include <stdint.h>
#include <stdio.h>

#define ROWS (1 << 18)
#define N (1 << 17)
static uint32_t table[ROWS][64], wanted[N];

__attribute__((noinline)) uint64_t kernel(void) {
    static uint32_t pooled[64];
    for (int i = 0; i < N; i++)
        for (int k = 0; k < 64; k++)
            pooled[k] += table[wanted[i]][k];
    return pooled[0] ^ pooled[63];
}

static uint32_t next(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 32;
}

int main(void) {
    for (int row = 0; row < ROWS; row += 8)
        table[row][0] = next();
    for (int i = 0; i < N; i++)
        wanted[i] = next() % ROWS;
    uint64_t checksum = 0;
    for (int round = 0; round < 15; round++) {
        checksum += kernel();
        __asm__ volatile("" ::: "memory");
    }
    printf("%llu\n", (unsigned long long)checksum);
    return 0;
}
