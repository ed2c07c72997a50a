//! Records the largest allocation. A huge block that is never written takes no memory, so nothing else reveals it.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

static LARGEST_ALLOCATION: AtomicUsize = AtomicUsize::new(0);

struct MeasuringAllocator;

#[global_allocator]
static ALLOCATOR: MeasuringAllocator = MeasuringAllocator;

// SAFETY: every call goes to the system's allocator unchanged.
#[expect(unsafe_code, reason = "an allocator has no safe interface")]
unsafe impl GlobalAlloc for MeasuringAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST_ALLOCATION.fetch_max(layout.size(), Relaxed);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

/// Runs `work`, and returns its result with the size of the largest block that any thread asked for meanwhile.
pub(crate) fn largest_allocation_during<T>(work: impl FnOnce() -> T) -> (T, usize) {
    LARGEST_ALLOCATION.store(0, Relaxed);
    let result = work();
    (result, LARGEST_ALLOCATION.load(Relaxed))
}

#[test]
fn an_untouched_block_is_measured() {
    const SIZE: usize = 1 << 26;
    let (_, largest) = largest_allocation_during(|| std::hint::black_box(Vec::<u8>::with_capacity(SIZE)));
    assert!(largest >= SIZE);
}
