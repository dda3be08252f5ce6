// Matches orders against a book of prices: sides, crossings and emptied levels.
#include <stdint.h>
#include <stdio.h>

#define N (1 << 17)
static struct { uint8_t is_buy, price, size; } orders[N];
static int32_t bids[64], asks[64];

__attribute__((noinline)) uint64_t kernel(void) {
    uint64_t traded = 0;
    int bid = 0, ask = 63;
    for (int i = 0; i < N; i++) {
        int price = orders[i].price, size = orders[i].size;
        if (orders[i].is_buy) {
            for (; ask <= price && asks[ask] <= size; asks[ask++] = 0) {
                size -= asks[ask];
                traded += asks[ask];
            }
            if (ask <= price) {
                asks[ask] -= size;
            } else {
                bids[price] += size;
                bid = price > bid ? price : bid;
            }
        } else {
            for (; bid >= price && bids[bid] <= size; bids[bid--] = 0) {
                size -= bids[bid];
                traded += bids[bid];
            }
            if (bid >= price) {
                bids[bid] -= size;
            } else {
                asks[price] += size;
                ask = price < ask ? price : ask;
            }
        }
    }
    return traded;
}

static uint32_t next(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 32;
}

int main(void) {
    for (int i = 0; i < N; i++) {
        orders[i].is_buy = next() % 2;
        orders[i].price = 28 + next() % 8;
        orders[i].size = 1 + next() % 100;
    }
    uint64_t checksum = 0;
    for (int round = 0; round < 100; round++) {
        checksum += kernel();
        __asm__ volatile("" ::: "memory");
    }
    printf("%llu\n", (unsigned long long)checksum);
    return 0;
}
