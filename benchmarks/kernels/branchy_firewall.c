// Finds the first rule that matches each packet: early exits of several kinds.
#include <stdint.h>
#include <stdio.h>

#define N 65536
#define RULES 12
static struct { uint32_t network, mask, low, high, hits; } rules[RULES];
static struct { uint32_t address, port; } packets[N];

__attribute__((noinline)) uint64_t kernel(void) {
    uint64_t dropped = 0;
    for (int i = 0; i < N; i++) {
        int r = 0;
        while (r < RULES && ((packets[i].address & rules[r].mask) != rules[r].network ||
                             packets[i].port < rules[r].low || packets[i].port > rules[r].high))
            r++;
        if (r < RULES)
            rules[r].hits++;
        else
            dropped++;
    }
    return dropped + rules[3].hits;
}

static uint32_t next(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 32;
}

int main(void) {
    for (int r = 0; r < RULES; r++) {
        rules[r].mask = 7 << next() % 20;
        rules[r].network = next() & rules[r].mask;
        rules[r].low = next() % 300;
        rules[r].high = 700 + next() % 300;
    }
    for (int i = 0; i < N; i++) {
        packets[i].address = next();
        packets[i].port = next() % 1000;
    }
    uint64_t checksum = 0;
    for (int round = 0; round < 150; round++) {
        checksum += kernel();
        __asm__ volatile("" ::: "memory");
    }
    printf("%llu\n", (unsigned long long)checksum);
    return 0;
}
