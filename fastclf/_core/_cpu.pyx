"""What this CPU can run. Only the baseline build is asked."""

from fastclf._core.simd cimport VECTOR_BYTES, supports_avx2, supports_avx512


def supported():
    return ["baseline"] + ["avx2"] * supports_avx2() + ["avx512"] * supports_avx512()


def vector_bits():
    return 8 * VECTOR_BYTES
