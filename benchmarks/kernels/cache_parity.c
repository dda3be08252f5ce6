// Computes the parity of six 12 MB disks: several streams from memory at once.
#include <stdint.h>
#include <stdio.h>

#define N (3 << 19)
static uint64_t disks[6][N + 72];
uint64_t parity[N];

__attribute__((noinline)) uint64_t kernel(void) {
    for (int i = 0; i < N; i++)
        parity[i] = disks[0][i] ^ disks[1][i] ^ disks[2][i] ^ disks[3][i] ^ disks[4][i] ^ disks[5][i];
    return parity[256];
}

static uint32_t next(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 32;
}

int main(void) {
    for (int disk = 0; disk < 6; disk++)
        for (int i = 0; i < N; i += 256)
            disks[disk][i] = next();
    uint64_t checksum = 0;
    for (int round = 0; round < 52; round++) {
        checksum += kernel();
        __asm__ volatile("" ::: "memory");
    }
    printf("%llu\n", (unsigned long long)checksum);
    return 0;
}
