/// It takes the place of `malloc` too, which tree-sitter calls for every node.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    sluice::internal::main()
}
