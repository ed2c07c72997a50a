//! Makes jemalloc the allocator on Linux.
//!
//! Much of what one thread allocates is freed by another, and glibc's allocator takes a lock for each such block.

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// The options that jemalloc reads when it starts. One shared heap, which soon returns free pages to the system, keeps
/// a server small. Each thread still has a cache of small blocks.
#[expect(unsafe_code, reason = "jemalloc looks for a pointer to a C string under this name")]
#[unsafe(export_name = "_rjem_malloc_conf")]
static OPTIONS: &[u8; 47] = b"narenas:1,dirty_decay_ms:1000,tcache_max:16384\0";
