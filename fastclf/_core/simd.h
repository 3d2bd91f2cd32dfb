/* Vector operations with a compile-time lane count. simd.pxd documents them.
 *
 * Each operation has one portable form, on the compiler's vector extensions where they exist and
 * on plain loops elsewhere, and an intrinsic where compilers do not find the instruction.
 */
#ifndef FASTCLF_SIMD_H
#define FASTCLF_SIMD_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#if !defined(__GNUC__) || defined(FASTCLF_PLAIN_C)
#define SIMD_PLAIN
#define VECTOR_BYTES 16
#elif defined(__AVX512VNNI__)
#define SIMD_AVX512
#define VECTOR_BYTES 64
#define X86(name) _mm512_##name
#elif defined(__AVX2__)
#define SIMD_AVX2
#define VECTOR_BYTES 32
#define X86(name) _mm256_##name
#elif defined(__SSE2__)
#define VECTOR_BYTES 16
#define X86(name) _mm_##name
#else
#define VECTOR_BYTES 16
#ifdef __aarch64__
#define SIMD_NEON
#include <arm_neon.h>
#endif
#endif

#if defined(SIMD_AVX512)
#include <immintrin.h>
typedef __m512i x86_int;
#elif defined(SIMD_AVX2)
#include <immintrin.h>
typedef __m256i x86_int;
#elif defined(X86)
#include <emmintrin.h>
typedef __m128i x86_int;
#endif

#define LANES (VECTOR_BYTES / 4)
#define WIDE_LANES (VECTOR_BYTES / 8)
#if defined(SIMD_AVX512) || defined(SIMD_NEON)
#define VECTOR_REGISTERS 32
#else
#define VECTOR_REGISTERS 16
#endif

/* ---- Scalar helpers ---- */

#ifdef __GNUC__
#define OP static inline __attribute__((always_inline, unused))
/* Without the empty statement, GCC finds no effect in a function that only prefetches, and drops
 * the calls to it. */
OP void prefetch(const void *address) { __builtin_prefetch(address); __asm__ volatile(""); }
#define count_bits(mask) __builtin_popcountll(mask)
#define lowest_bit(mask) __builtin_ctzll(mask)
#define atomic_add(address, n) __atomic_fetch_add(address, n, __ATOMIC_ACQ_REL)
#define atomic_read(address) __atomic_load_n(address, __ATOMIC_ACQUIRE)
#else
#include <intrin.h>
#define OP static inline
#define prefetch(address) ((void)(address))
OP int count_bits(uint64_t mask) { int n = 0; for (; mask; mask &= mask - 1) n++; return n; }
OP int lowest_bit(uint64_t mask) { return count_bits(~mask & (mask - 1)); }
#define atomic_add(address, n) _InterlockedExchangeAdd64(address, n)
#define atomic_read(address) atomic_add((int64_t *)(address), 0)
#endif

/* The builtin also checks that the operating system saves the wide registers. */
#if defined(__GNUC__) && defined(__x86_64__)
#define HAS(feature) __builtin_cpu_supports(feature)
#else
#define HAS(feature) 0
#endif
#define supports_avx2() (HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2") && HAS("popcnt"))
#define supports_avx512() (supports_avx2() && HAS("avx512f") && HAS("avx512bw") && \
                           HAS("avx512dq") && HAS("avx512vl") && HAS("avx512vnni"))

/* ---- Types, and the two ways to say "in every lane" ---- */

#define EACH(v) for (int i = 0; i < (int)(VECTOR_BYTES / sizeof(AT(v, 0))); i++)
#define LOOP(V, value) V r = {0}; EACH(r) AT(r, i) = (value); return r
#define LOOP_MASK(op) uint32_t m = 0; EACH(a) m |= (uint32_t)(AT(a, i) op AT(b, i)) << i; return m

#ifdef SIMD_PLAIN
#define VECTOR(V, T) typedef struct { T lane[VECTOR_BYTES / sizeof(T)]; } V;
#define AT(v, i) (v).lane[i]
#define BINARY(V, op) LOOP(V, AT(a, i) op AT(b, i))
#define SHIFT(V, T, op) LOOP(V, (T)AT(a, i) op n)
#define WHERE(V, I, op, x, y) LOOP(V, AT(a, i) op AT(b, i) ? AT(x, i) : AT(y, i))
#define SPLAT(V) LOOP(V, x)
#define CONVERT(V) LOOP(V, AT(a, i))
#else
#define VECTOR(V, T) typedef T V __attribute__((vector_size(VECTOR_BYTES)));
#define AT(v, i) (v)[i]
#define BINARY(V, op) return a op b
#define SHIFT(V, T, op) VECTOR(U, T) return (V)((U)a op n)
#define WHERE(V, I, op, x, y) I m = (I)(a op b); return (V)((m & (I)x) | (~m & (I)y))
#define SPLAT(V) return x - (V){0}
#define CONVERT(V) return __builtin_convertvector(a, V)
#endif

VECTOR(vf, float)
VECTOR(vd, double)
VECTOR(vi, int32_t)
VECTOR(vl, int64_t)

/* ---- Operations on every type ---- */

#if defined(SIMD_AVX512)
/* GCC 12 can spill a widened mask with a 16-bit store and reload it as 32 bits. The empty
 * statement keeps it from merging the comparison with the widening. */
#define MASK(I, bits, op, compare) __auto_type m = compare; __asm__("" : "+k"(m)); return m
#elif defined(X86)
#define MASK(I, bits, op, compare) return bits((I)(a op b))
OP uint32_t vi_bits(vi m) { return X86(movemask_ps)((vf)m); }
OP uint32_t vl_bits(vl m) { return X86(movemask_pd)((vd)m); }
#elif defined(SIMD_NEON)
#define MASK(I, bits, op, compare) return bits((I)(a op b))
OP uint32_t vi_bits(vi m) { return vaddvq_u32((uint32x4_t)(m & (vi){1, 2, 4, 8})); }
OP uint32_t vl_bits(vl m) { return vaddvq_u64((uint64x2_t)(m & (vl){1, 2})); }
#else
#define MASK(I, bits, op, compare) LOOP_MASK(op)
#endif

#if defined(SIMD_AVX512)
#define LOAD_FIRST(V, I, s, native) return (V)_mm512_maskz_loadu_##s((1u << n) - 1, p)
#define STORE_FIRST(I, s, native) _mm512_mask_storeu_##s(p, (1u << n) - 1, (native)a)
#define REDUCE(V, T, s, native, name, fold) return _mm512_reduce_##name##_##s((native)a)
#else
#if defined(SIMD_AVX2)
#define FIRST(p) ((x86_int)((vi){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)(n * sizeof(*p) / 4)))
#define LOAD_FIRST(V, I, s, native) return (V)_mm256_maskload_ps((const float *)p, FIRST(p))
#define STORE_FIRST(I, s, native) _mm256_maskstore_ps((float *)p, FIRST(p), (vf)a)
#else
#define LOAD_FIRST(V, I, s, native) LOOP(V, i < n ? p[i] : 0)
#define STORE_FIRST(I, s, native) EACH(a) if (i < n) p[i] = AT(a, i)
#endif
/* Pairwise, so that the chain of dependent operations is short. */
#define REDUCE(V, T, s, native, name, fold) \
    enum { N = VECTOR_BYTES / sizeof(T) }; T t[N]; memcpy(t, &a, sizeof t); \
    for (int half = N / 2; half; half /= 2) \
        for (int i = 0; i < half; i++) { T x = t[i], y = t[i + half]; t[i] = (fold); } \
    return t[0]
#endif

#define DEFINE_COMMON(V, T, I, s, native) \
    OP V V##_load(const T *p) { V r; memcpy(&r, p, sizeof r); return r; } \
    OP void V##_store(T *p, V a) { memcpy(p, &a, sizeof a); } \
    OP V V##_load_first(const T *p, int64_t n) { LOAD_FIRST(V, I, s, native); } \
    OP void V##_store_first(T *p, V a, int64_t n) { STORE_FIRST(I, s, native); } \
    OP V V##_splat(T x) { SPLAT(V); } \
    OP T V##_lane(V a, int i) { return AT(a, i); } \
    OP V V##_add(V a, V b) { BINARY(V, +); } \
    OP V V##_sub(V a, V b) { BINARY(V, -); } \
    OP V V##_mul(V a, V b) { BINARY(V, *); } \
    OP V V##_where_less(V a, V b, V x, V y) { WHERE(V, I, <, x, y); } \
    OP V V##_where_equal(V a, V b, V x, V y) { WHERE(V, I, ==, x, y); } \
    OP uint32_t V##_less(V a, V b) { \
        MASK(I, I##_bits, <, _mm512_cmplt_##s##_mask((native)a, (native)b)); } \
    OP uint32_t V##_less_equal(V a, V b) { \
        MASK(I, I##_bits, <=, _mm512_cmple_##s##_mask((native)a, (native)b)); } \
    OP uint32_t V##_equal(V a, V b) { \
        MASK(I, I##_bits, ==, _mm512_cmpeq_##s##_mask((native)a, (native)b)); } \
    OP T V##_sum(V a) { REDUCE(V, T, s, native, add, x + y); } \
    OP T V##_smallest(V a) { REDUCE(V, T, s, native, min, x < y ? x : y); } \
    OP T V##_largest(V a) { REDUCE(V, T, s, native, max, x > y ? x : y); }

DEFINE_COMMON(vf, float, vi, ps, vf)
DEFINE_COMMON(vd, double, vl, pd, vd)
DEFINE_COMMON(vi, int32_t, vi, epi32, x86_int)
DEFINE_COMMON(vl, int64_t, vl, epi64, x86_int)

/* ---- Floating point ---- */

#if defined(SIMD_AVX512) || defined(SIMD_AVX2)
#define FMA(V, s, neon) return X86(fmadd_##s)(a, b, c)
#elif defined(SIMD_NEON)
#define FMA(V, s, neon) return vfmaq_##neon(c, a, b)
#else
#define FMA(V, s, neon) return V##_add(V##_mul(a, b), c)
#endif
#ifdef X86
#define EXTREME(V, I, name, op) return X86(name)(a, b)
#else
#define EXTREME(V, I, name, op) WHERE(V, I, op, a, b)
#endif

#define DEFINE_REAL(V, I, s, neon, f) \
    OP V V##_div(V a, V b) { BINARY(V, /); } \
    OP V V##_fma(V a, V b, V c) { FMA(V, s, neon); } \
    OP V V##_min(V a, V b) { EXTREME(V, I, min_##s, <); } \
    OP V V##_max(V a, V b) { EXTREME(V, I, max_##s, >); } \
    OP V V##_sqrt(V a) { LOOP(V, sqrt##f(AT(a, i))); } \
    OP I V##_as_integer(V a) { I r; memcpy(&r, &a, sizeof r); return r; } \
    OP V I##_as_real(I a) { V r; memcpy(&r, &a, sizeof r); return r; } \
    OP V V##_abs(V a) { \
        I sign = V##_as_integer(V##_splat(-0.0)), bits = V##_as_integer(a); \
        return I##_as_real(I##_xor(bits, I##_and(bits, sign))); }

#define DEFINE_INTEGER(V, U) \
    OP V V##_and(V a, V b) { BINARY(V, &); } \
    OP V V##_or(V a, V b) { BINARY(V, |); } \
    OP V V##_xor(V a, V b) { BINARY(V, ^); } \
    OP V V##_shift_left(V a, int n) { SHIFT(V, U##_t, <<); } \
    OP V V##_shift_right(V a, int n) { SHIFT(V, U##_t, >>); }

DEFINE_INTEGER(vi, uint32)
DEFINE_INTEGER(vl, uint64)
DEFINE_REAL(vf, vi, ps, f32, f)
DEFINE_REAL(vd, vl, pd, f64, )

#if defined(SIMD_AVX512) || defined(SIMD_AVX2)
OP vi vi_min(vi a, vi b) { return (vi)X86(min_epi32)((x86_int)a, (x86_int)b); }
OP vi vi_max(vi a, vi b) { return (vi)X86(max_epi32)((x86_int)a, (x86_int)b); }
#else
OP vi vi_min(vi a, vi b) { return vi_where_less(a, b, a, b); }
OP vi vi_max(vi a, vi b) { return vi_where_less(b, a, a, b); }
#endif

/* ---- Conversions ---- */

OP vf vi_to_float(vi a) { CONVERT(vf); }
OP vi vf_truncate(vf a) { CONVERT(vi); }

#if defined(SIMD_AVX512)
OP vd vd_load_float(const float *p) { return _mm512_cvtps_pd(_mm256_loadu_ps(p)); }
OP vi vi_load_bytes(const uint8_t *p) {
    return (vi)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)p));
}
#elif defined(SIMD_AVX2)
OP vd vd_load_float(const float *p) { return _mm256_cvtps_pd(_mm_loadu_ps(p)); }
OP vi vi_load_bytes(const uint8_t *p) {
    return (vi)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)p));
}
#else
OP vd vd_load_float(const float *p) { LOOP(vd, p[i]); }
OP vi vi_load_bytes(const uint8_t *p) { LOOP(vi, p[i]); }
#endif

/* A masked load waits for every cache line under the vector, so this one is no wider than needed. */
OP vd vd_load_first_float(const float *p, int64_t n) {
#if defined(SIMD_AVX512)
    return _mm512_cvtps_pd(_mm256_maskz_loadu_ps((1u << n) - 1, p));
#elif defined(SIMD_AVX2)
    return _mm256_cvtps_pd(_mm_maskload_ps(p, _mm256_castsi256_si128(FIRST(p))));
#else
    LOOP(vd, i < n ? p[i] : 0);
#endif
}

/* ---- Whole numbers, and pairs of them ---- */

#if defined(SIMD_AVX512)
OP vd vd_load_whole(const int32_t *p) { return _mm512_cvtepi32_pd(_mm256_loadu_si256((const __m256i *)p)); }
OP vl vl_unzip(vl a, vl b, int odd) {
    return (vl)_mm512_permutex2var_epi64((x86_int)a, (x86_int)((vl){0, 2, 4, 6, 8, 10, 12, 14} + odd), (x86_int)b);
}
#elif defined(SIMD_AVX2)
OP vd vd_load_whole(const int32_t *p) { return _mm256_cvtepi32_pd(_mm_loadu_si128((const __m128i *)p)); }
OP vl vl_unzip(vl a, vl b, int odd) {
    return (vl)_mm256_permute4x64_pd(odd ? _mm256_unpackhi_pd((vd)a, (vd)b) : _mm256_unpacklo_pd((vd)a, (vd)b), 0xD8);
}
#else
OP vd vd_load_whole(const int32_t *p) { LOOP(vd, p[i]); }
OP vl vl_unzip(vl a, vl b, int odd) { LOOP(vl, i ? AT(b, odd) : AT(a, odd)); }
#endif

#ifdef SIMD_PLAIN
typedef struct { int64_t lane[2]; } v2;
OP void v2_add_to(int64_t *p, v2 a) { p[0] += a.lane[0]; p[1] += a.lane[1]; }
#else
typedef int64_t v2 __attribute__((vector_size(16)));
OP void v2_add_to(int64_t *p, v2 a) { v2 r; memcpy(&r, p, 16); r += a; memcpy(p, &r, 16); }
#endif
OP v2 v2_load(const int64_t *p) { v2 r; memcpy(&r, p, 16); return r; }

/* ---- Threads that wait for each other ---- */

#ifdef __GNUC__
#define atomic_replace(address, old, new) __sync_bool_compare_and_swap(address, old, new)
#else
#define atomic_replace(address, old, new) (_InterlockedCompareExchange64(address, new, old) == (old))
#endif
#ifdef _WIN32
__declspec(dllimport) int __stdcall SwitchToThread(void);
#define yield_core() SwitchToThread()
#else
#include <sched.h>
#define yield_core() sched_yield()
#endif

/* Leaves the core's units to its other thread for a moment. */
#ifdef X86
#define relax() _mm_pause()
#else
#define relax() ((void)0)
#endif

/* ---- 64 bytes at a time, with a bit for each ---- */

#if defined(SIMD_AVX512) || defined(SIMD_AVX2)
#ifdef SIMD_AVX512
#define EVERY_16(a) _mm512_broadcast_i32x4(a)
#define EQUAL_BYTES(a, b) _mm512_cmpeq_epi8_mask((x86_int)(a), (x86_int)(b))
#else
#define EVERY_16(a) _mm256_broadcastsi128_si256(a)
#define EQUAL_BYTES(a, b) (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8((x86_int)(a), (x86_int)(b)))
#endif
#define LOOK_UP(table, at) (vi)X86(shuffle_epi8)(EVERY_16(table), (x86_int)(at))
OP uint64_t bytes_in_set(const uint8_t *p, const uint8_t *set, uint64_t among) {
    uint64_t found = 0;
    for (int i = 0; i < 64; i += VECTOR_BYTES) {
        vi a = vi_load((const int32_t *)(p + i));
        vi bit = LOOK_UP(_mm_set1_epi64x(0x8040201008040201), a >> 4 & 0x07070707);
        vi row = LOOK_UP(_mm_loadu_si128((const __m128i *)set), a) |
                 LOOK_UP(_mm_loadu_si128((const __m128i *)set + 1), a ^ (int32_t)0x80808080);
        found |= (uint64_t)EQUAL_BYTES(row & bit, bit) << i;
    }
    return found & among;
}
#else
OP uint64_t bytes_in_set(const uint8_t *p, const uint8_t *set, uint64_t among) {
    uint64_t found = 0;
    for (; among; among &= among - 1) {
        int i = lowest_bit(among);
        found |= (uint64_t)(set[p[i] >> 7 << 4 | (p[i] & 15)] >> (p[i] >> 4 & 7) & 1) << i;
    }
    return found;
}
#endif

OP void fill_bytes(uint8_t *p, uint8_t value, uint64_t among) {
#if defined(SIMD_AVX512)
    _mm512_mask_storeu_epi8(p, among, _mm512_set1_epi8(value));
#elif defined(SIMD_AVX2)
    x86_int bit = _mm256_set1_epi64x(0x8040201008040201), *to = (x86_int *)p;
    for (int i = 0; i < 2; i++) {
        x86_int m = _mm256_shuffle_epi8(_mm256_set1_epi32(among >> 32 * i), (x86_int)((vl){0, 1, 2, 3} * 0x0101010101010101));
        m = _mm256_cmpeq_epi8(m & bit, bit);
        _mm256_storeu_si256(to + i, _mm256_blendv_epi8(_mm256_loadu_si256(to + i), _mm256_set1_epi8(value), m));
    }
#else
    for (; among; among &= among - 1) p[lowest_bit(among)] = value;
#endif
}

/* ---- Across lanes ---- */

#if defined(SIMD_AVX512)
OP vi vi_gather(const int32_t *p, vi at) { return (vi)_mm512_i32gather_epi32((x86_int)at, p, 4); }
OP vi vi_permute(vi a, vi at) { return (vi)_mm512_permutexvar_epi32((x86_int)at, (x86_int)a); }
OP vi vi_compress(vi a, uint32_t m) { return (vi)_mm512_mask_compress_epi32((x86_int)a, m, (x86_int)a); }
OP vl vl_compress(vl a, uint32_t m) { return (vl)_mm512_mask_compress_epi64((x86_int)a, m, (x86_int)a); }
#define LANES_UP(a, n) (vi)_mm512_alignr_epi32((x86_int)a, _mm512_setzero_si512(), 16 - n)
OP vi vi_running_sum(vi a) {
    a += LANES_UP(a, 1); a += LANES_UP(a, 2); a += LANES_UP(a, 4);
    return a + LANES_UP(a, 8);
}
#elif defined(SIMD_AVX2)
OP vi vi_gather(const int32_t *p, vi at) { return (vi)_mm256_i32gather_epi32(p, (x86_int)at, 4); }
OP vi vi_permute(vi a, vi at) { return (vi)_mm256_permutevar8x32_epi32((x86_int)a, (x86_int)at); }
/* Row m packs the positions of m's set bits, one per nibble. `pext` would need no table, but
 * it takes hundreds of cycles on AMD before Zen 3. */
#define PUT(m, i) ((uint32_t)(((m) >> i & 1) * i) << 4 * __builtin_popcount((m) & ((1 << i) - 1)))
#define ROW(m) PUT(m, 1) | PUT(m, 2) | PUT(m, 3) | PUT(m, 4) | PUT(m, 5) | PUT(m, 6) | PUT(m, 7)
#define ROWS4(m) ROW(m), ROW(m + 1), ROW(m + 2), ROW(m + 3)
#define ROWS16(m) ROWS4(m), ROWS4(m + 4), ROWS4(m + 8), ROWS4(m + 12)
#define ROWS64(m) ROWS16(m), ROWS16(m + 16), ROWS16(m + 32), ROWS16(m + 48)
OP vi vi_compress(vi a, uint32_t m) {
    static const int32_t positions[256] = {ROWS64(0), ROWS64(64), ROWS64(128), ROWS64(192)};
    return vi_permute(a, vi_splat(positions[m]) >> (vi){0, 4, 8, 12, 16, 20, 24, 28});
}
OP vl vl_compress(vl a, uint32_t m) {
    static const uint8_t doubled[16] = {0, 3, 12, 15, 48, 51, 60, 63,
                                        192, 195, 204, 207, 240, 243, 252, 255};
    return (vl)vi_compress((vi)a, doubled[m]);
}
OP vi vi_running_sum(vi a) {
    a += (vi)_mm256_slli_si256((x86_int)a, 4);
    a += (vi)_mm256_slli_si256((x86_int)a, 8);
    return a + (vi_splat(a[3]) & (vi){0, 0, 0, 0, -1, -1, -1, -1});
}
#else
#define COMPRESS(V) V r = a; int n = 0; EACH(a) { AT(r, n) = AT(a, i); n += m >> i & 1; } return r
OP vi vi_gather(const int32_t *p, vi at) { LOOP(vi, p[AT(at, i)]); }
OP vi vi_permute(vi a, vi at) { LOOP(vi, AT(a, AT(at, i) & (LANES - 1))); }
OP vi vi_compress(vi a, uint32_t m) { COMPRESS(vi); }
OP vl vl_compress(vl a, uint32_t m) { COMPRESS(vl); }
OP vi vi_running_sum(vi a) { EACH(a) if (i) AT(a, i) += AT(a, i - 1); return a; }
#endif

OP vi vi_lane_numbers(void) { LOOP(vi, i); }

/* Plain loads beat the gather instruction on AMD, and on Intel since the Downfall microcode. */
#if defined(SIMD_AVX512) || defined(SIMD_AVX2)
#define EIGHT(at) _mm256_setr_epi32(p[(at)[0]], p[(at)[1]], p[(at)[2]], p[(at)[3]], \
                                    p[(at)[4]], p[(at)[5]], p[(at)[6]], p[(at)[7]])
#endif
OP vi vi_look_up(const int32_t *p, const int32_t *at) {
#if defined(SIMD_AVX512)
    return (vi)_mm512_inserti64x4(_mm512_castsi256_si512(EIGHT(at)), EIGHT(at + 8), 1);
#elif defined(SIMD_AVX2)
    return (vi)EIGHT(at);
#else
    LOOP(vi, p[at[i]]);
#endif
}

/* The lanes of a and b in turn: those of their first halves, or with `high` their second. */
#if defined(SIMD_AVX512)
#define ZIP(V, I, s) I at; EACH(at) AT(at, i) = i / 2 + (high + i % 2 * 2) * sizeof a / sizeof a[0] / 2; \
    return _mm512_permutex2var_##s(a, (x86_int)at, b)
#elif defined(SIMD_AVX2)
#define ZIP(V, I, s) V x = _mm256_unpacklo_##s(a, b), y = _mm256_unpackhi_##s(a, b); \
    return high ? _mm256_permute2f128_##s(x, y, 0x31) : _mm256_permute2f128_##s(x, y, 0x20)
#elif defined(X86)
#define ZIP(V, I, s) return high ? _mm_unpackhi_##s(a, b) : _mm_unpacklo_##s(a, b)
#else
#define ZIP(V, I, s) int half = high * (int)(VECTOR_BYTES / sizeof(AT(a, 0)) / 2); \
    LOOP(V, i % 2 ? AT(b, half + i / 2) : AT(a, half + i / 2))
#endif
OP vf vf_interleave(vf a, vf b, int high) { ZIP(vf, vi, ps); }
OP vd vd_interleave(vd a, vd b, int high) { ZIP(vd, vl, pd); }

/* ---- Integer dot products: each 32-bit lane of a and b holds two or four small values ---- */

#if defined(SIMD_AVX512)
#define DOT_BYTES_MAX 255
OP vi vi_dot_shorts(vi c, vi a, vi b) { return (vi)_mm512_dpwssd_epi32((x86_int)c, (x86_int)a, (x86_int)b); }
OP vi vi_dot_bytes(vi c, vi a, vi b) { return (vi)_mm512_dpbusd_epi32((x86_int)c, (x86_int)a, (x86_int)b); }
#else
/* maddubs saturates at 16 bits, and NEON multiplies signed by signed. */
#define DOT_BYTES_MAX 127
#define PART(T, v, k) (int32_t)(T)((uint32_t)AT(v, i) >> 8 * sizeof(T) * k)
#define PRODUCT(A, B, k) PART(A, a, k) * PART(B, b, k)
OP vi vi_dot_shorts(vi c, vi a, vi b) {
#if defined(X86)
    return c + (vi)X86(madd_epi16)((x86_int)a, (x86_int)b);
#elif defined(SIMD_NEON)
    int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return c + (vi)vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
#else
    LOOP(vi, AT(c, i) + PRODUCT(int16_t, int16_t, 0) + PRODUCT(int16_t, int16_t, 1));
#endif
}
OP vi vi_dot_bytes(vi c, vi a, vi b) {
#if defined(SIMD_AVX2)
    return vi_dot_shorts(c, (vi)_mm256_maddubs_epi16((x86_int)a, (x86_int)b), vi_splat(0x10001));
#elif defined(X86)
    VECTOR(vs, int16_t)
    c = vi_dot_shorts(c, a & 0xff00ff, (vi)((vs)_mm_slli_epi16((x86_int)b, 8) >> 8));
    return vi_dot_shorts(c, (vi)((vs)a >> 8), (vi)((vs)b >> 8));
#elif defined(SIMD_NEON)
    int8x16_t x = (int8x16_t)a, y = (int8x16_t)b;
    int16x8_t pairs = vpaddq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(y)), vmull_high_s8(x, y));
    return (vi)vpadalq_s16((int32x4_t)c, pairs);
#else
    LOOP(vi, AT(c, i) + PRODUCT(uint8_t, int8_t, 0) + PRODUCT(uint8_t, int8_t, 1) +
                 PRODUCT(uint8_t, int8_t, 2) + PRODUCT(uint8_t, int8_t, 3));
#endif
}
#endif

OP vl vl_byte_distance(vl a, vl b) {
#if defined(X86)
    return (vl)X86(sad_epu8)((x86_int)a, (x86_int)b);
#elif defined(SIMD_NEON)
    return (vl)vpaddlq_u32(vpaddlq_u16(vpaddlq_u8(vabdq_u8((uint8x16_t)a, (uint8x16_t)b))));
#else
    const uint8_t *x = (const uint8_t *)&a, *y = (const uint8_t *)&b;
    vl r = {0};
    for (int i = 0; i < VECTOR_BYTES; i++) AT(r, i / 8) += x[i] < y[i] ? y[i] - x[i] : x[i] - y[i];
    return r;
#endif
}

#endif
