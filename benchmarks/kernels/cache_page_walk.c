// Translates addresses through three levels of tables: short chains of misses in 17 MB.
#include <stdint.h>
#include <stdio.h>

#define N (1 << 17)
static uint32_t top[1 << 10], middle[1 << 18], leaves[1 << 22], addresses[N];

__attribute__((noinline)) uint64_t kernel(void) {
    uint64_t sum = 0;
    for (int i = 0; i < N; i++) {
        uint32_t address = addresses[i] ^ sum % 2;
        uint32_t entry = middle[top[address >> 22] + (address >> 14 & 255)];
        sum += leaves[entry + address % 256];
    }
    return sum;
}

static uint32_t next(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 32;
}

int main(void) {
    for (int i = 0; i < 1 << 10; i++)
        top[i] = next() % (1 << 10) * 256;
    for (int i = 0; i < 1 << 18; i++) {
        middle[i] = next() % (1 << 14) * 256;
        leaves[16 * i] = next();
    }
    for (int i = 0; i < N; i++)
        addresses[i] = next();
    uint64_t checksum = 0;
    for (int round = 0; round < 17; round++) {
        checksum += kernel();
        __asm__ volatile("" ::: "memory");
    }
    printf("%llu\n", (unsigned long long)checksum);
    return 0;
}
