/* Rust has no `long double`. None of these pointers need be aligned. */

#include <float.h>
#include <string.h>

#if LDBL_MANT_DIG == 113
typedef long double quadruple;
#else
typedef __float128 quadruple;
#endif

_Static_assert(sizeof(long double) == 16, "MPI's binary interfaces are for 64-bit Linux");

static long double load(const void *from) {
  long double value;
  memcpy(&value, from, sizeof value);
  return value;
}

static void store(void *into, long double value) { memcpy(into, &value, sizeof value); }

void convoke_long_double_add(const void *a, const void *b, void *sum) { store(sum, load(a) + load(b)); }

void convoke_long_double_subtract(const void *a, const void *b, void *difference) {
  store(difference, load(a) - load(b));
}

void convoke_long_double_multiply(const void *a, const void *b, void *product) { store(product, load(a) * load(b)); }

/* -1, 0 or 1; or 2 if either is no number. */
int convoke_long_double_compare(const void *a, const void *b) {
  long double left = load(a), right = load(b);
  return left < right ? -1 : left > right ? 1 : left == right ? 0 : 2;
}

/* To and from IEEE 754's 128 bits, in place. */
void convoke_long_double_widen(void *value) {
  quadruple wide = load(value);
  memcpy(value, &wide, sizeof wide);
}

void convoke_long_double_narrow(void *value) {
  quadruple wide;
  memcpy(&wide, value, sizeof wide);
  store(value, (long double)wide);
}
