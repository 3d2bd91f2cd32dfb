"""pyarrow, for the modules that load only when a table file is read or written."""

from fastclf._core.extras import require

pa = require("pyarrow", "cli")
pc = require("pyarrow.compute", "cli")
pa_csv = require("pyarrow.csv", "cli")
