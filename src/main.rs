//! The `wordpiece` command. It keeps the system's allocator: with mimalloc a job took twice the
//! memory, and no less time.

fn main() -> std::process::ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        reuse_large_buffers();
        start_heap_on_huge_pages();
    }
    wordpiece_arrow::frontend::cli::main(std::env::args_os()).into()
}

/// Left alone, glibc gives a job's large buffers back to the system and keeps a heap for each thread, so that most
/// buffers are fresh memory. That costs a page fault for every 4 KB.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code)]
fn reuse_large_buffers() {
    let heaps = wordpiece_arrow::frontend::available_cores().div_ceil(2);
    for (setting, value) in [
        (libc::M_MMAP_THRESHOLD, 16 << 20),
        (libc::M_TRIM_THRESHOLD, 128 << 20),
        (libc::M_ARENA_MAX, heaps as i32),
    ] {
        // SAFETY: it takes two integers and only tunes the allocator, and no other thread has started yet.
        unsafe { libc::mallopt(setting, value) };
    }
}

/// Even reused buffers are fresh once, and those faults take a tenth of a short job. A huge page has one for 2 MB.
/// The system gives memory only to the pages that are touched.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code)]
fn start_heap_on_huge_pages() {
    const HUGE_PAGE: usize = 2 << 20;
    /// Below the threshold for trimming, so that the heap keeps it.
    const HEAP_BYTES: usize = 96 << 20;
    const USUAL_GROWTH: i32 = 128 << 10;
    // SAFETY: `mallopt` is sound as above. The block is freed once and never read. `MADV_HUGEPAGE` changes the content
    // of no memory, and fails without harm where nothing is mapped.
    unsafe {
        libc::mallopt(libc::M_TOP_PAD, HEAP_BYTES as i32);
        let block = libc::malloc(HUGE_PAGE);
        let start = block.map_addr(|address| address.next_multiple_of(HUGE_PAGE));
        libc::madvise(start, HEAP_BYTES - HUGE_PAGE, libc::MADV_HUGEPAGE);
        libc::mallopt(libc::M_TOP_PAD, USUAL_GROWTH);
        libc::free(block);
    }
}
