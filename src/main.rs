/// It takes the place of `malloc` too, which tree-sitter calls for every node.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The default of a second makes the process half as large again under strain. With 0, each reply's buffers are mapped anew.
const KEEP_FREED_MS: std::ffi::c_long = 2;

fn main() -> std::process::ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, KEEP_FREED_MS);
    sluice::internal::main()
}
