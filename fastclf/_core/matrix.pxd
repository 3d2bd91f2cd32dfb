# How kernels see their input. Asking numpy for a pointer and branching on `is_float32` costs a
# tenth of a fused `def`'s dispatch, which matters when predicting one row.

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int32_t, int64_t

cdef struct Matrix:
    const void* values  # float or double
    bint is_float32
    int64_t n_rows
    int64_t n_columns
    int64_t row_step  # dense only, in values
    int64_t column_step
    const int64_t* row_starts  # CSR only; NULL when dense
    const int32_t* columns


cdef inline void* address(object array) except? NULL:
    """The first element of a numpy array. The caller vouches for its type and keeps it alive."""
    cdef Py_buffer buffer
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &buffer, PyBUF_STRIDES)
    cdef void* first = buffer.buf
    PyBuffer_Release(&buffer)
    return first


cdef inline Matrix view(object X) except *:
    """A view of what `as_matrix` returns, valid while X is alive."""
    cdef Matrix m
    cdef Py_buffer buffer
    cdef bint is_sparse = isinstance(X, tuple)
    PyObject_GetBuffer(X.values if is_sparse else X, &buffer, PyBUF_STRIDES)
    m.values = buffer.buf
    m.is_float32 = buffer.itemsize == 4
    if is_sparse:
        m.row_step = m.column_step = 0
    else:
        m.n_rows = buffer.shape[0]
        m.n_columns = buffer.shape[1]
        m.row_step = buffer.strides[0] // buffer.itemsize
        m.column_step = buffer.strides[1] // buffer.itemsize
        m.row_starts = NULL
        m.columns = NULL
    PyBuffer_Release(&buffer)
    if is_sparse:
        m.n_rows, m.n_columns = X.shape
        m.row_starts = <const int64_t*>address(X.row_starts)
        m.columns = <const int32_t*>address(X.columns)
    return m
