# The vector operations of simd.h. Names are overloaded, so code over the fused type `real` is
# written once: with `sums = splat(<real>0)`, Cython infers `vf` or `vd` for `sums`.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

ctypedef fused real:
    float
    double

cdef extern from "simd.h" nogil:
    enum:
        VECTOR_BYTES
        VECTOR_REGISTERS
        LANES  # of vf and vi
        WIDE_LANES  # of vd and vl
        DOT_BYTES_MAX

    ctypedef struct vf:
        pass
    ctypedef struct vd:
        pass
    ctypedef struct vi:
        pass
    ctypedef struct vl:
        pass

    bint supports_avx2()
    bint supports_avx512()
    void prefetch(const void* address)
    int count_bits(uint64_t mask)
    int lowest_bit(uint64_t mask)  # mask must not be 0
    int64_t atomic_add(int64_t* address, int64_t n)  # returns the value before
    int64_t atomic_read(const int64_t* address)
    bint atomic_replace(int64_t* address, int64_t old, int64_t new)  # only if it holds `old`
    void yield_core()
    void relax()

    # Of the 64 bytes at p, those whose bit is set in `among`. The others must be accessible too.
    # A set has 32 bytes, and holds b if byte 16 * (b // 128) + b % 16 has bit b // 16 % 8 set.
    uint64_t bytes_in_set(const uint8_t* p, const uint8_t* set, uint64_t among)
    void fill_bytes(uint8_t* p, uint8_t value, uint64_t among)

    # Memory need not be aligned.
    vf load "vf_load"(const float* p)
    vd load "vd_load"(const double* p)
    vi load "vi_load"(const int32_t* p)
    vl load "vl_load"(const int64_t* p)
    void store "vf_store"(float* p, vf a)
    void store "vd_store"(double* p, vd a)
    void store "vi_store"(int32_t* p, vi a)
    void store "vl_store"(int64_t* p, vl a)
    vf splat "vf_splat"(float x)
    vd splat "vd_splat"(double x)
    vi splat "vi_splat"(int32_t x)
    vl splat "vl_splat"(int64_t x)
    float lane "vf_lane"(vf a, int i)
    double lane "vd_lane"(vd a, int i)
    int32_t lane "vi_lane"(vi a, int i)
    int64_t lane "vl_lane"(vl a, int i)

    # The first n lanes, for n from 0 to all. The others load as 0 and their memory is not touched.
    vf load_first "vf_load_first"(const float* p, int64_t n)
    vd load_first "vd_load_first"(const double* p, int64_t n)
    vi load_first "vi_load_first"(const int32_t* p, int64_t n)
    vl load_first "vl_load_first"(const int64_t* p, int64_t n)
    void store_first "vf_store_first"(float* p, vf a, int64_t n)
    void store_first "vd_store_first"(double* p, vd a, int64_t n)
    void store_first "vi_store_first"(int32_t* p, vi a, int64_t n)
    void store_first "vl_store_first"(int64_t* p, vl a, int64_t n)

    vf add "vf_add"(vf a, vf b)
    vd add "vd_add"(vd a, vd b)
    vi add "vi_add"(vi a, vi b)
    vl add "vl_add"(vl a, vl b)
    vf sub "vf_sub"(vf a, vf b)
    vd sub "vd_sub"(vd a, vd b)
    vi sub "vi_sub"(vi a, vi b)
    vl sub "vl_sub"(vl a, vl b)
    vf mul "vf_mul"(vf a, vf b)
    vd mul "vd_mul"(vd a, vd b)
    vi mul "vi_mul"(vi a, vi b)
    vl mul "vl_mul"(vl a, vl b)
    vf divide "vf_div"(vf a, vf b)
    vd divide "vd_div"(vd a, vd b)
    vf absolute "vf_abs"(vf a)
    vd absolute "vd_abs"(vd a)
    vf square_root "vf_sqrt"(vf a)
    vd square_root "vd_sqrt"(vd a)

    # a * b + c, rounded once or twice depending on the instruction set.
    vf fma "vf_fma"(vf a, vf b, vf c)
    vd fma "vd_fma"(vd a, vd b, vd c)

    # b where either is NaN.
    vf minimum "vf_min"(vf a, vf b)
    vd minimum "vd_min"(vd a, vd b)
    vi minimum "vi_min"(vi a, vi b)
    vf maximum "vf_max"(vf a, vf b)
    vd maximum "vd_max"(vd a, vd b)
    vi maximum "vi_max"(vi a, vi b)

    # Over the lanes, in an order that depends on the instruction set.
    float total "vf_sum"(vf a)
    double total "vd_sum"(vd a)
    int32_t total "vi_sum"(vi a)
    int64_t total "vl_sum"(vl a)
    float smallest "vf_smallest"(vf a)
    double smallest "vd_smallest"(vd a)
    int32_t smallest "vi_smallest"(vi a)
    int64_t smallest "vl_smallest"(vl a)
    float largest "vf_largest"(vf a)
    double largest "vd_largest"(vd a)
    int32_t largest "vi_largest"(vi a)
    int64_t largest "vl_largest"(vl a)

    # Bit i is set where lane i compares true. NaN compares false.
    uint32_t less "vf_less"(vf a, vf b)
    uint32_t less "vd_less"(vd a, vd b)
    uint32_t less "vi_less"(vi a, vi b)
    uint32_t less "vl_less"(vl a, vl b)
    uint32_t less_equal "vf_less_equal"(vf a, vf b)
    uint32_t less_equal "vd_less_equal"(vd a, vd b)
    uint32_t less_equal "vi_less_equal"(vi a, vi b)
    uint32_t less_equal "vl_less_equal"(vl a, vl b)
    uint32_t equal "vf_equal"(vf a, vf b)
    uint32_t equal "vd_equal"(vd a, vd b)
    uint32_t equal "vi_equal"(vi a, vi b)
    uint32_t equal "vl_equal"(vl a, vl b)

    # x where a and b compare true, otherwise y.
    vf where_less "vf_where_less"(vf a, vf b, vf x, vf y)
    vd where_less "vd_where_less"(vd a, vd b, vd x, vd y)
    vi where_less "vi_where_less"(vi a, vi b, vi x, vi y)
    vl where_less "vl_where_less"(vl a, vl b, vl x, vl y)
    vf where_equal "vf_where_equal"(vf a, vf b, vf x, vf y)
    vd where_equal "vd_where_equal"(vd a, vd b, vd x, vd y)
    vi where_equal "vi_where_equal"(vi a, vi b, vi x, vi y)
    vl where_equal "vl_where_equal"(vl a, vl b, vl x, vl y)

    # Shifts fill with zeros.
    vi bit_and "vi_and"(vi a, vi b)
    vl bit_and "vl_and"(vl a, vl b)
    vi bit_or "vi_or"(vi a, vi b)
    vl bit_or "vl_or"(vl a, vl b)
    vi bit_xor "vi_xor"(vi a, vi b)
    vl bit_xor "vl_xor"(vl a, vl b)
    vi shift_left "vi_shift_left"(vi a, int n)
    vl shift_left "vl_shift_left"(vl a, int n)
    vi shift_right "vi_shift_right"(vi a, int n)
    vl shift_right "vl_shift_right"(vl a, int n)

    # The same bits under another type.
    vi as_integer "vf_as_integer"(vf a)
    vl as_integer "vd_as_integer"(vd a)
    vf as_real "vi_as_real"(vi a)
    vd as_real "vl_as_real"(vl a)

    vf to_float "vi_to_float"(vi a)
    vi truncate "vf_truncate"(vf a)
    vd load_wide "vd_load_float"(const float* p)
    vd load_wide "vd_load"(const double* p)
    vd load_tail "vd_load_first_float"(const float* p, int64_t n)  # `load_first`, widened
    vd load_tail "vd_load_first"(const double* p, int64_t n)
    vi load_bytes "vi_load_bytes"(const uint8_t* p)
    vd load_whole "vd_load_whole"(const int32_t* p)

    # Two int64 values, whatever the vector length.
    ctypedef struct v2:
        pass
    v2 load_pair "v2_load"(const int64_t* p)
    void add_pair "v2_add_to"(int64_t* p, v2 a)
    vl unzip "vl_unzip"(vl a, vl b, bint odd)  # the even or the odd lanes of a, then those of b

    vi gather "vi_gather"(const int32_t* p, vi at)
    vi look_up "vi_look_up"(const int32_t* p, const int32_t* at)  # gather(p, load(at))
    vi permute "vi_permute"(vi a, vi at)  # at is taken modulo LANES
    # The lanes of a and b in turn, from their first halves, or where `high` is 1 their second.
    vf interleave "vf_interleave"(vf a, vf b, int high)
    vd interleave "vd_interleave"(vd a, vd b, int high)
    vi lane_numbers "vi_lane_numbers"()
    vi running_sum "vi_running_sum"(vi a)
    # The lanes whose bit is set, moved to the front. The remaining lanes hold anything.
    vi compress "vi_compress"(vi a, uint32_t mask)
    vl compress "vl_compress"(vl a, uint32_t mask)

    # c plus, in each lane, the dot product of its two int16 values.
    vi dot_shorts "vi_dot_shorts"(vi c, vi a, vi b)
    # The same for four bytes: those of a in [0, DOT_BYTES_MAX], those of b in [-127, 127].
    vi dot_bytes "vi_dot_bytes"(vi c, vi a, vi b)
    # In each lane, the sum of absolute differences of its eight unsigned bytes.
    vl byte_distance "vl_byte_distance"(vl a, vl b)
