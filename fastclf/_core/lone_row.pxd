# Recognises the commonest request for one prediction, in less time than Python could.

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int64_t

from fastclf._core.matrix cimport Matrix


cdef inline bint view_row(object X, int64_t n_columns, object ndarray, Matrix* out) except -1:
    """False unless X is an array of one row of so many floats, which needs no encoding."""
    cdef Py_buffer buffer
    if type(X) is not ndarray:
        return False
    try:
        PyObject_GetBuffer(X, &buffer, PyBUF_RECORDS_RO)
    except ValueError:  # as for dates
        return False
    # The format has a prefix if the values are misaligned or swapped.
    cdef bint is_row = (
        buffer.ndim == 2 and buffer.shape[0] == 1 and buffer.shape[1] == n_columns
        and buffer.format[0] in b"fd" and buffer.strides[1] == buffer.itemsize
    )
    out[0] = Matrix(buffer.buf, buffer.itemsize == 4, 1, n_columns, n_columns, 1, NULL, NULL)
    PyBuffer_Release(&buffer)
    return is_row
