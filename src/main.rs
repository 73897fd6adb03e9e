fn main() -> std::process::ExitCode {
    sluice::internal::cli::main()
}
