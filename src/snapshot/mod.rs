//! A repository at one commit: load, index, search, evict.
