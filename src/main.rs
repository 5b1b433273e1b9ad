//! The `wordpiece` command. It keeps the system's allocator: with mimalloc a job took twice the
//! memory, and no less time.

fn main() -> std::process::ExitCode {
    wordpiece_arrow::internal::cli::main(std::env::args_os()).into()
}
