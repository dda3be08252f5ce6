/* The kernels that `diff` was developed on. */
#include "kernels.h"

KERNEL(saxpy, float *, const float *, const float *) {
    float scale = c[0];
    for (int i = 0; i < n; i++) a[i] = scale * b[i] + a[i];
}

KERNEL(sum_ints, int *, const int *, void *) {
    int total = 0;
    for (int i = 0; i < n; i++) total += b[i];
    *a = total;
}

KERNEL(dot_doubles, double *, const double *, const double *) {
    double total = 0;
    for (int i = 0; i < n; i++) total += b[i] * c[i];
    *a = total;
}

KERNEL(clear_bytes, uint8_t *, void *, void *) {
    for (int i = 0; i < n; i++) a[i] = 0;
}

KERNEL(largest_short, int16_t *, const int16_t *, void *) {
    int16_t best = INT16_MIN;
    for (int i = 0; i < n; i++) best = b[i] > best ? b[i] : best;
    *a = best;
}

KERNEL(smooth, float *restrict, const float *restrict, void *) {
    for (int i = 1; i < n - 1; i++) a[i] = 0.25f * b[i - 1] + 0.5f * b[i] + 0.25f * b[i + 1];
}

KERNEL(fnv_hash, uint32_t *, const uint8_t *, void *) {
    uint32_t hash = 2166136261u;
    for (int i = 0; i < n; i++) hash = (hash ^ b[i]) * 16777619u;
    *a = hash;
}

KERNEL(histogram, uint32_t *, const uint8_t *, void *) {
    for (int i = 0; i < n; i++) a[b[i]]++;
}

KERNEL(to_grey, uint8_t *, const uint8_t *, void *) {
    for (int i = 0; i < n; i++) a[i] = (77 * b[3 * i] + 150 * b[3 * i + 1] + 29 * b[3 * i + 2]) >> 8;
}

KERNEL(matrix_vector, float *, const float *, const float *) {
    int columns = n / 4;
    for (int row = 0; row < 8; row++) {
        float total = 0;
        for (int j = 0; j < columns; j++) total += b[row * columns + j] * c[j];
        a[row] = total;
    }
}

static int clamped(int value, int low, int high) { return value < low ? low : value > high ? high : value; }

KERNEL(clamp, int *, const int *, void *) {
    for (int i = 0; i < n; i++) a[i] = clamped(b[i], -1000, 1000);
}

KERNEL(xorshift, uint64_t *, void *, void *) {
    uint64_t state = *a;
    for (int i = 0; i < n; i++) {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
    }
    *a = state;
}

KERNEL(normalise, float *, const float *, void *) {
    float total = 0;
    for (int i = 0; i < n; i++) total += b[i];
    for (int i = 0; i < n; i++) a[i] = b[i] / total;
}

KERNEL(fir, float *restrict, const float *restrict, const float *restrict) {
    for (int i = 0; i < n; i++) {
        float total = 0;
        for (int k = 0; k < 8; k++) total += b[i + k] * c[k];
        a[i] = total;
    }
}

KERNEL(count_bits, int *, const uint64_t *, void *) {
    int total = 0;
    for (int i = 0; i < n; i++) total += __builtin_popcountll(b[i]);
    *a = total;
}
