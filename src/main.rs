fn main() -> std::process::ExitCode {
    sluice::internal::main()
}
