//! The `wordpiece` command.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    wordpiece_arrow::internal::cli::main(std::env::args_os()).into()
}
