// Validates and decodes text of mixed scripts: a branch on each character's width.
#include <stdint.h>
#include <stdio.h>

#define N (1 << 19)
static uint8_t text[N + 4];

__attribute__((noinline)) uint64_t kernel(void) {
    uint64_t sum = 0;
    for (int i = 0; i < N;) {
        if (text[i] < 0x80) {
            sum += text[i++];
        } else if ((text[i + 1] & 0xc0) != 0x80) {
            return 0;
        } else if (text[i] < 0xe0) {
            sum += (text[i] & 31) << 6 | (text[i + 1] & 63);
            i += 2;
        } else {
            sum += (text[i] & 15) << 12 | (text[i + 1] & 63) << 6 | (text[i + 2] & 63);
            i += 3;
        }
    }
    return sum;
}

static uint32_t next(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 32;
}

int main(void) {
    for (int i = 0; i < N;) {
        int more = next() % 10 < 7 ? 0 : 1 + next() % 2;
        text[i++] = more == 0 ? 'a' + next() % 26 : more == 1 ? 0xd0 : 0xe4;
        while (more--)
            text[i++] = 0x80 + next() % 64;
    }
    uint64_t checksum = 0;
    for (int round = 0; round < 87; round++) {
        checksum += kernel();
        __asm__ volatile("" ::: "memory");
    }
    printf("%llu\n", (unsigned long long)checksum);
    return 0;
}
