//! Removing finished work.
