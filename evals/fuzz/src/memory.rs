//! Measures allocations, since a huge one that is never touched succeeds and shows nowhere else.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

static LARGEST: AtomicUsize = AtomicUsize::new(0);

struct Measuring;

#[global_allocator]
static ALLOCATOR: Measuring = Measuring;

// SAFETY: every call goes to the system's allocator unchanged.
#[expect(unsafe_code, reason = "an allocator has no safe interface")]
unsafe impl GlobalAlloc for Measuring {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST.fetch_max(layout.size(), Relaxed);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

/// Also returns the size of the largest block that any thread asked for meanwhile.
pub(crate) fn largest_during<T>(work: impl FnOnce() -> T) -> (T, usize) {
    LARGEST.store(0, Relaxed);
    (work(), LARGEST.load(Relaxed))
}

#[test]
fn an_untouched_block_is_measured() {
    assert!(largest_during(|| std::hint::black_box(Vec::<u8>::with_capacity(1 << 26))).1 >= 1 << 26);
}
