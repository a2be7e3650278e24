use std::process::ExitCode;

/// It backs the heap with huge pages, on which a fan-out or a page misses the TLB far less.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match roostdb::cli::main() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("roostdb: {error:#}");
            ExitCode::FAILURE
        }
    }
}
