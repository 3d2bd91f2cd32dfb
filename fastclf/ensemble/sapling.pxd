# The state of one tree of a forest while it grows, and of the node that is being split.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from fastclf._core.matrix cimport Matrix
from fastclf._core.watch cimport Watch
from fastclf.tree.subsets cimport Group, Parent
from fastclf.tree.criteria cimport Class, Criterion

cdef enum:
    MISSING_BIN = 255
    SUMS_WIDTH = 272  # 256 candidates, and room to write a vector at the last

cdef struct Draw:  # a row in the tree's sample; those of a node are in order of class
    int32_t id  # its position in each column of the codes
    int32_t count

cdef struct Tally:  # of one class in one node
    int32_t n_rows
    int32_t count

cdef struct Share:  # of one class in one leaf
    int32_t label
    int32_t count

cdef struct Node:
    int32_t start
    int32_t n_rows
    int32_t depth
    int32_t feature
    int64_t first_child
    int64_t level_start
    int32_t n_levels
    int32_t first_share  # of a leaf
    int32_t n_shares
    uint8_t missing_branch
    uint8_t saw_missing
    double threshold
    double impurity

cdef struct Codes:  # the bins of all rows, or a compact copy of those of one subtree
    const uint8_t* bins
    int64_t column_step
    const int32_t* rows  # by id, the row of X

cdef struct Choice:  # rows go left if their key is at most `cut`
    double score
    double loss
    int32_t column
    int32_t cut
    bint has_missing
    bint missing_left  # if so, keys are the bins plus one, which wraps missing values round to 0
    bint is_refined  # the keys come from the values, as the node lies within one bin

cdef struct Sapling:
    Matrix X
    Codes codes
    const int64_t* bin_starts
    const double* lows
    const double* highs
    const int32_t* n_levels
    const uint8_t* is_ranked
    Criterion criterion
    const double* units  # by class, the weight of one draw; at least 1
    Watch watch
    uint64_t seed

    Parent parent
    Class* classes
    Draw* draws  # of the node
    Choice best
    uint8_t* keys  # beside `draws`
    uint8_t* best_keys

    int32_t* sums  # a row per class and one for all rows: the count up to each candidate
    int32_t* candidates
    double* table
    int32_t* spare  # two per row
    int32_t* slots  # by level; all zero between searches
    Group* groups
    double* group_weights
    int32_t* listed  # the levels of the best split, each beside its branch
    int64_t n_listed
    int32_t unlisted_branch
