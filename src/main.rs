//! The `fedsync` program.

/// Most memory is small, short-lived nodes of JSON trees. The system's allocator is slower with them, and keeps
/// the memory of a large tree once for each thread that has built one.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    fedsync::cli::main()
}
