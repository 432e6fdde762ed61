mod cli;

/// glibc's allocator is slow with the many small parts of JSON, and what one of its threads frees is of no use to
/// another, which would defeat the memory budget.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
