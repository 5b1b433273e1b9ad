//! The `wordpiece` command. It keeps the system's allocator: with mimalloc a job took twice the
//! memory, and no less time.

fn main() -> std::process::ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    reuse_large_buffers();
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
