// Rotates a vector by CORDIC: a chain of shifts, masks and additions.
#include <stdint.h>
#include <stdio.h>

static int32_t angles[24];

__attribute__((noinline)) uint64_t kernel(void) {
    int32_t x = 0;
    for (int i = 0; i < 256; i++) {
        int32_t y = 0, z = (x & 0xffffff) + i;
        x = 1 << 24;
        for (int k = 0; k < 24; k++) {
            int32_t sign = z >> 31, dx = y >> k, dy = x >> k;
            x -= (dx ^ sign) - sign;
            y += (dy ^ sign) - sign;
            z -= (angles[k] ^ sign) - sign;
        }
        x ^= y;
    }
    return x;
}

static uint32_t next(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 32;
}

int main(void) {
    for (int k = 0; k < 24; k++)
        angles[k] = (13176795 + next() % 1000) >> k;
    uint64_t checksum = 0;
    for (int round = 0; round < 17000; round++) {
        checksum += kernel();
        __asm__ volatile("" ::: "memory");
    }
    printf("%llu\n", (unsigned long long)checksum);
    return 0;
}
