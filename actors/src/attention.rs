//! What the read API asks of a home.
