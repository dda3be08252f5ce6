// Decodes variable-length codes by table: each load decides the next shift.
#include <stdint.h>
#include <stdio.h>

#define N 4096
static uint64_t words[N];
static uint8_t widths[256];

__attribute__((noinline)) uint64_t kernel(void) {
    uint64_t position = 0, codes = 0;
    while (position < 64 * N) {
        position += widths[words[position >> 6] >> (position & 63) & 255];
        codes++;
    }
    return codes;
}

static uint32_t next(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 32;
}

int main(void) {
    for (int i = 0; i < N; i++)
        words[i] = next() * 0x100000001u;
    for (int i = 0; i < 256; i++)
        widths[i] = 1 + next() % 8;
    uint64_t checksum = 0;
    for (int round = 0; round < 560; round++) {
        checksum += kernel();
        __asm__ volatile("" ::: "memory");
    }
    printf("%llu\n", (unsigned long long)checksum);
    return 0;
}
