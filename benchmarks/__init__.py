"""Times fastclf beside its peers. See README.md."""
