// Takes the median of each three 16-bit samples: minimum and maximum.
#include <stdint.h>
#include <stdio.h>

#define N 4096
int16_t in[N + 2], out[N];

__attribute__((noinline)) uint64_t kernel(void) {
    for (int i = 0; i < N; i++) {
        int16_t a = in[i], b = in[i + 1], c = in[i + 2];
        int16_t low = a < b ? a : b, high = a < b ? b : a;
        int16_t middle = high < c ? high : c;
        out[i] = low > middle ? low : middle;
    }
    return out[N / 2];
}

static uint32_t next(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 32;
}

int main(void) {
    for (int i = 0; i < N + 2; i++)
        in[i] = next();
    uint64_t checksum = 0;
    for (int round = 0; round < 300000; round++) {
        checksum += kernel();
        __asm__ volatile("" ::: "memory");
    }
    printf("%llu\n", (unsigned long long)checksum);
    return 0;
}
