// Keeps eight keys in order of use: a search and a shift of varying length.
#include <stdint.h>
#include <stdio.h>

#define N (1 << 17)
static uint8_t requests[N];
static struct { uint32_t key, uses; } recent[8];

__attribute__((noinline)) uint64_t kernel(void) {
    uint64_t misses = 0;
    for (int i = 0; i < N; i++) {
        uint32_t key = requests[i], uses = 0;
        int way = 0;
        do {
            uint32_t old_key = recent[way].key, old_uses = recent[way].uses;
            recent[way].key = key;
            recent[way].uses = uses + 1;
            key = old_key;
            uses = old_uses;
        } while (key != requests[i] && ++way < 8);
        misses += way == 8;
    }
    return misses + recent[7].uses;
}

static uint32_t next(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 32;
}

int main(void) {
    for (int i = 0; i < N; i++)
        requests[i] = next() % 4 * (next() % 6);
    uint64_t checksum = 0;
    for (int round = 0; round < 110; round++) {
        checksum += kernel();
        __asm__ volatile("" ::: "memory");
    }
    printf("%llu\n", (unsigned long long)checksum);
    return 0;
}
