/// It takes the place of `malloc` too, which tree-sitter calls for every node.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // By default freed pages are kept for seconds, which under strain nearly doubles the process's size.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    sluice::internal::main()
}
