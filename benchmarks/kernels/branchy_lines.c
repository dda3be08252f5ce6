// Draws short lines by Bresenham's method: slopes and lengths that keep changing.
#include <stdint.h>
#include <stdio.h>

#define N 16384
static struct { uint8_t x, y, dx, dy; } lines[N];
static uint8_t canvas[128][128];

__attribute__((noinline)) uint64_t kernel(void) {
    for (int i = 0; i < N; i++) {
        int x = lines[i].x, y = lines[i].y, dx = lines[i].dx, dy = lines[i].dy;
        int last_x = x + dx, last_y = y + dy, error = dx - dy;
        while (x != last_x || y != last_y) {
            int twice = 2 * error;
            canvas[y][x]++;
            if (twice > -dy) {
                error -= dy;
                x++;
            }
            if (twice < dx) {
                error += dx;
                y++;
            }
        }
    }
    return canvas[50][50];
}

static uint32_t next(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 32;
}

int main(void) {
    for (int i = 0; i < N; i++) {
        lines[i].x = next() % 100;
        lines[i].y = next() % 100;
        lines[i].dx = next() % 24;
        lines[i].dy = next() % 24;
    }
    uint64_t checksum = 0;
    for (int round = 0; round < 220; round++) {
        checksum += kernel();
        __asm__ volatile("" ::: "memory");
    }
    printf("%llu\n", (unsigned long long)checksum);
    return 0;
}
