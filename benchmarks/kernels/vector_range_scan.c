// Sums a column where two others lie in ranges: comparisons, masks and a wide sum.
#include <stdint.h>
#include <stdio.h>

#define N 2048
static int32_t day[N], discount[N], price[N];

__attribute__((noinline)) uint64_t kernel(void) {
    uint64_t revenue = 0;
    for (int i = 0; i < N; i++) {
        uint32_t is_wanted = (day[i] >= 365) & (day[i] < 730) & (discount[i] > 4);
        revenue += price[i] * discount[i] & -is_wanted;
    }
    return revenue;
}

static uint32_t next(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 32;
}

int main(void) {
    for (int i = 0; i < N; i++) {
        day[i] = next() % 2000;
        discount[i] = next() % 10;
        price[i] = next() % 10000;
    }
    uint64_t checksum = 0;
    for (int round = 0; round < 180000; round++) {
        checksum += kernel();
        __asm__ volatile("" ::: "memory");
    }
    printf("%llu\n", (unsigned long long)checksum);
    return 0;
}
