// Rotates a 16 MB image by an odd angle: loads along slanted lines.
#include <stdint.h>
#include <stdio.h>

#define SIDE 2048
static uint32_t image[SIDE][SIDE];
uint32_t turned[SIDE / 2][SIDE / 2];

__attribute__((noinline)) uint64_t kernel(void) {
    for (uint32_t y = 0; y < SIDE / 2; y++)
        for (uint32_t x = 0; x < SIDE / 2; x++)
            turned[y][x] = image[(x * 443 + y * 256) / 256 % SIDE][(x * 256 - y * 443) / 256 % SIDE];
    return turned[100][100];
}

static uint32_t next(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 32;
}

int main(void) {
    for (int y = 0; y < SIDE; y++)
        for (int x = 0; x < SIDE; x += 8)
            image[y][x] = next();
    uint64_t checksum = 0;
    for (int round = 0; round < 57; round++) {
        checksum += kernel();
        __asm__ volatile("" ::: "memory");
    }
    printf("%llu\n", (unsigned long long)checksum);
    return 0;
}
