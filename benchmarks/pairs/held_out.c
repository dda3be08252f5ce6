/* Kernels for judging `diff`. Do not develop on them. */
#include "kernels.h"

KERNEL(add_doubles, double *, const double *, const double *) {
    for (int i = 0; i < n; i++) a[i] = b[i] + c[i];
}

KERNEL(count_newlines, size_t *, const char *, void *) {
    size_t count = 0;
    for (int i = 0; i < n; i++) count += b[i] == '\n';
    *a = count;
}

KERNEL(distance_squared, float *, const float *, const float *) {
    float total = 0;
    for (int i = 0; i < n; i++) total += (b[i] - c[i]) * (b[i] - c[i]);
    *a = total;
}

KERNEL(copy_words, uint32_t *restrict, const uint32_t *restrict, void *) {
    for (int i = 0; i < n; i++) a[i] = b[i];
}

KERNEL(absolute_differences, int *, const uint8_t *, const uint8_t *) {
    int total = 0;
    for (int i = 0; i < n; i++) total += b[i] > c[i] ? b[i] - c[i] : c[i] - b[i];
    *a = total;
}

KERNEL(polynomial, double *, const double *, void *) {
    for (int i = 0; i < n; i++) a[i] = ((0.1 * b[i] + 0.3) * b[i] + 0.7) * b[i] + 1.1;
}

KERNEL(running_total, uint32_t *, const uint32_t *, void *) {
    for (int i = 1; i < n; i++) a[i] = a[i - 1] + b[i];
}

KERNEL(translate, uint8_t *, const uint8_t *, const uint8_t *) {
    for (int i = 0; i < n; i++) a[i] = c[b[i]];
}

struct complex { float real, imaginary; };

KERNEL(multiply_complex, struct complex *restrict, const struct complex *, const struct complex *) {
    for (int i = 0; i < n; i++) {
        a[i].real = b[i].real * c[i].real - b[i].imaginary * c[i].imaginary;
        a[i].imaginary = b[i].real * c[i].imaginary + b[i].imaginary * c[i].real;
    }
}

KERNEL(multiply_matrices, float *restrict, const float *, const float *) {
    int side = n / 32;
    for (int i = 0; i < side; i++)
        for (int k = 0; k < side; k++)
            for (int j = 0; j < side; j++) a[i * side + j] += b[i * side + k] * c[k * side + j];
}

static char upper(char letter) { return letter >= 'a' && letter <= 'z' ? letter - 32 : letter; }

KERNEL(to_upper, char *, const char *, void *) {
    for (int i = 0; i < n; i++) a[i] = upper(b[i]);
}

KERNEL(leibniz, double *, void *, void *) {
    double total = 0;
    for (int i = 0; i < n; i++) total += 8.0 / ((4.0 * i + 1) * (4.0 * i + 3));
    *a = total;
}

KERNEL(variance, double *, const double *, void *) {
    double mean = 0, squares = 0;
    for (int i = 0; i < n; i++) mean += b[i];
    mean /= n;
    for (int i = 0; i < n; i++) squares += (b[i] - mean) * (b[i] - mean);
    *a = squares / n;
}

KERNEL(samples_to_floats, float *, const int16_t *, void *) {
    for (int i = 0; i < n; i++) a[i] = b[i] / 32768.0f;
}

KERNEL(adler, uint32_t *, const uint8_t *, void *) {
    uint32_t low = 1, high = 0;
    for (int i = 0; i < n; i++) {
        low = (low + b[i]) % 65521;
        high = (high + low) % 65521;
    }
    *a = high << 16 | low;
}
