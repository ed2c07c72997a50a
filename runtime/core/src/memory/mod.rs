//! The rules of operational memory.
