"""Tokenising and counting. These classes own memory; the loops are in the .pxd files."""

import numpy as np

from cpython.unicode cimport (
    PyUnicode_AsUTF8AndSize, PyUnicode_DATA, PyUnicode_DecodeUTF8, PyUnicode_GET_LENGTH,
    PyUnicode_KIND,
)
from libc.stdint cimport UINT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, qsort
from libc.string cimport memcmp, memcpy

from fastclf._core.matrix cimport address
from fastclf.text.buffer cimport Buffer, reserve
from fastclf.text.grams cimport (
    LONG_ROW, Form, Work, count_text, count_words, list_words, merge, set_forms,
)
from fastclf.text.scan cimport NEEDS_CONTEXT, Text, character
from fastclf.text.terms cimport (
    Table, close_table, hash_of, intern, length_of, make_room, open_table, spelling,
)

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)

cdef struct Spelled:
    const uint8_t* letters
    int64_t length
    int64_t number

cdef uint64_t SEED = hash("fastclf") % 2**64
cdef object empty = np.empty
cdef object INT32 = np.dtype(np.int32), INT64 = np.dtype(np.int64), UINT32 = np.dtype(np.uint32)


cdef class Terms:
    """Distinct strings, numbered from 0."""

    cdef Table table
    cdef Buffer padded

    def __cinit__(self):
        open_table(&self.table, SEED)

    def __dealloc__(self):
        close_table(&self.table)
        free(self.padded.data)

    def __len__(self):
        return self.table.size

    def add_packed(self, const uint8_t[::1] letters, const int64_t[::1] starts):
        """Add the strings letters[starts[i]:starts[i + 1]], and return their numbers."""
        cdef int64_t i, n = starts.shape[0] - 1
        cdef int32_t[::1] out = (numbers := empty(n, INT32))
        with nogil:
            make_room(&self.table, max(n, self.table.size))
            for i in range(n):
                if not 0 <= starts[i] < starts[i + 1] <= letters.shape[0]:
                    raise ValueError("The vocabulary is damaged: a term lies outside its letters.")
                out[i] = self.add(&letters[starts[i]], starts[i + 1] - starts[i])
        return numbers

    def add_strings(self, list strings):
        """Add them and return their numbers, with -1 for an empty one."""
        cdef int64_t i, n = len(strings)
        cdef Py_ssize_t size
        cdef int32_t[::1] out = (numbers := empty(n, INT32))
        for i in range(n):
            letters = PyUnicode_AsUTF8AndSize(strings[i], &size)
            out[i] = self.add(<const uint8_t*>letters, size) if size else -1
        return numbers

    def packed(self, const int64_t[::1] numbers):
        """The strings with these numbers, as `add_packed` takes them."""
        cdef int64_t i, n = numbers.shape[0]
        cdef int64_t[::1] at = (starts := np.zeros(n + 1, INT64))
        for i in range(n):
            at[i + 1] = at[i] + length_of(&self.table, numbers[i])
        letters = empty(at[n], np.uint8)
        cdef uint8_t* out = <uint8_t*>address(letters)
        for i in range(n):
            memcpy(out + at[i], spelling(&self.table, numbers[i]), at[i + 1] - at[i])
        return letters, starts

    def strings(self, int64_t first=0):
        cdef int64_t i
        cdef Table* t = &self.table
        return [
            PyUnicode_DecodeUTF8(<const char*>spelling(t, i), length_of(t, i), "surrogatepass")
            for i in range(first, t.size)
        ]

    def ordered(self, const int64_t[::1] numbers):
        """`numbers` by code point: numpy sorts the first 8 bytes, and only ties are compared."""
        cdef int64_t i, k, run = 0, n = numbers.shape[0]
        cdef uint64_t[::1] key = (keys := np.zeros(n, np.uint64))
        cdef Table* t = &self.table
        for i in range(n):
            for k in range(min(length_of(t, numbers[i]), 8)):
                key[i] |= <uint64_t>spelling(t, numbers[i])[k] << (56 - 8 * k)
        order = keys.argsort()
        key = keys[order]
        cdef int64_t[::1] out = (result := np.asarray(numbers)[order])
        cdef Spelled* items = <Spelled*>address(memory := empty((n, sizeof(Spelled)), np.uint8))
        with nogil:
            for i in range(n):
                items[i] = Spelled(spelling(t, out[i]), length_of(t, out[i]), out[i])
                if i + 1 == n or key[i + 1] != key[i]:
                    qsort(items + run, i + 1 - run, sizeof(Spelled), compare)
                    run = i + 1
            for i in range(n):
                out[i] = items[i].number
        del memory
        return result

    cdef int32_t add(self, const uint8_t* s, int64_t n) except -1 nogil:
        reserve(&self.padded, n)
        s = <const uint8_t*>memcpy(self.padded.data, s, n)
        return intern(&self.table, s, n, hash_of(&self.table, s, n))


cdef int compare(const void* first, const void* second) noexcept nogil:
    cdef const Spelled* a = <const Spelled*>first
    cdef const Spelled* b = <const Spelled*>second
    cdef int sign = memcmp(a.letters, b.letters, min(a.length, b.length))
    return sign if sign else (a.length > b.length) - (a.length < b.length)


cdef class Counter:
    """Counts the terms of texts for one thread.

    With `learns` it adds to `terms`, and otherwise only reads them. Without `terms` it hashes.
    `rewrite`, if given, is called with lists of new words and returns their forms, "" to drop one.
    """

    cdef Work work
    cdef Buffer texts
    cdef object analysis, rewrite
    cdef readonly Terms terms
    cdef Terms words, forms
    cdef int64_t n_rewritten, longest

    def __cinit__(self, analysis, Terms terms, bint learns, rewrite):
        cdef Work* w = &self.work
        self.analysis, self.terms, self.rewrite = analysis, terms, rewrite
        table, actions, ascii, w.cleaning.removes_links = analysis.cleaning
        w.cleaning.characters = <const int32_t*>address(table)
        w.cleaning.actions = <const uint8_t*>address(actions)
        w.cleaning.ascii = <const uint8_t*>address(ascii)
        w.analyzer, w.collapses_spaces, w.shortest_word, w.min_n, w.max_n = analysis.grams
        w.n_buckets, self.longest, w.learns = analysis.n_buckets, analysis.longest, learns
        w.terms = NULL if terms is None else &terms.table
        if rewrite is not None:
            self.words, self.forms = Terms(), Terms()
            w.words, w.forms = &self.words.table, &self.forms.table

    def __dealloc__(self):
        free(self.texts.data)
        free(self.work.form_of.data)
        free(self.work.word_numbers.data)
        free(self.work.letters.data)
        free(self.work.edges.data)
        free(self.work.inner_edges.data)
        free(self.work.spare.data)
        free(self.work.columns.data)
        free(self.work.counts.data)

    def count(self, list texts, int64_t first_row):
        """Row starts, columns and counts. It changes `texts`, which must be its own copy."""
        cdef Work* w = &self.work
        cdef int64_t i, n = len(texts), listed = 0, stop
        reserve(&self.texts, n * sizeof(Text))
        reserve(&w.columns, 1024)
        reserve(&w.counts, 1024)
        cdef Text* views = <Text*>self.texts.data
        for i in range(n):
            value = texts[i]
            if not (isinstance(value, str) and self.view(value, views + i)):
                texts[i] = value = self.analysis.prepare(value, first_row + i)
                self.view(value, views + i)
        starts = empty(n + 1, INT64)
        cdef int64_t* at = <int64_t*>address(starts)
        at[0] = w.n_entries = 0
        if w.words != NULL:
            with nogil:
                for i in range(n):
                    at[i + 1] = list_words(w, views + i, at[i])
            self.rewrite_new_words()
        with nogil:
            for i in range(n):
                w.row_start, w.merge_at = w.n_entries, w.n_entries + LONG_ROW
                if w.words == NULL:
                    count_text(w, views + i)
                else:
                    stop = at[i + 1]
                    count_words(w, <int32_t*>w.word_numbers.data + listed, stop - listed)
                    listed = stop
                merge(w)
                at[i + 1] = w.n_entries
        columns, counts = empty(w.n_entries, INT32), empty(w.n_entries, UINT32)
        memcpy(address(columns), w.columns.data, 4 * w.n_entries)
        memcpy(address(counts), w.counts.data, 4 * w.n_entries)
        return starts, columns, counts

    cdef bint view(self, value, Text* text) except -1:
        """Point at a string's characters and learn the new ones. False if Python must see it."""
        cdef int64_t i
        cdef int32_t flags = 0
        cdef const int32_t* table = self.work.cleaning.characters
        text[0] = Text(PyUnicode_DATA(value), PyUnicode_GET_LENGTH(value), 0)
        if not PyUnicode_IS_ASCII(value):
            text.width = PyUnicode_KIND(value)
            for i in range(text.length):
                if table[character(text, i)] == 0:
                    self.analysis.characters.learn(character(text, i))
                flags |= table[character(text, i)]
        return text.length <= self.longest and not flags & NEEDS_CONTEXT

    cdef int rewrite_new_words(self) except -1:
        cdef Work* w = &self.work
        cdef list forms = self.rewrite(self.words.strings(self.n_rewritten))
        cdef int64_t i, n = len(forms)
        cdef Py_ssize_t size
        if n != w.words.size - self.n_rewritten:
            raise RuntimeError("Each word needs one form.")
        reserve(&w.form_of, w.words.size * sizeof(Form))
        reserve(&w.edges, 8 * n)
        cdef uint32_t* edges = <uint32_t*>w.edges.data
        cdef int64_t at = 0
        for i in range(n):
            letters = PyUnicode_AsUTF8AndSize(forms[i], &size)
            if at + size > UINT32_MAX:
                raise ValueError("Some texts hold over 4 GB of new words.")
            reserve(&w.letters, at + size)
            memcpy(<uint8_t*>w.letters.data + at, letters, size)
            edges[2 * i], edges[2 * i + 1] = <uint32_t>at, <uint32_t>(at + size)
            at += size
        with nogil:
            set_forms(w, <Form*>w.form_of.data + self.n_rewritten, n)
        self.n_rewritten = w.words.size
        return 0
