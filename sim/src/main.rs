fn main() -> std::process::ExitCode {
    roostdb_sim::cli::main()
}
