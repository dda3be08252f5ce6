// Logs the crossings of a noisy signal with hysteresis: rare, irregular events.
#include <stdint.h>
#include <stdio.h>

#define N (1 << 19)
static int16_t samples[N];
static uint32_t events[1024];

__attribute__((noinline)) uint64_t kernel(void) {
    uint32_t count = 0;
    for (int i = 0; i < N; i++) {
        if (count % 2 ? samples[i] < -400 : samples[i] > 400)
            events[count++ % 1024] = i;
    }
    return count + events[5];
}

static uint32_t next(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 32;
}

int main(void) {
    for (int i = 1; i < N; i++)
        samples[i] = samples[i - 1] / 2 + (int)(next() % 1201) - 600;
    uint64_t checksum = 0;
    for (int round = 0; round < 190; round++) {
        checksum += kernel();
        __asm__ volatile("" ::: "memory");
    }
    printf("%llu\n", (unsigned long long)checksum);
    return 0;
}
