use std::ffi::c_long;

use mimalloc::sys::{mi_option_arena_purge_immediate_size, mi_option_purge_delay};

/// It takes the place of `malloc` too, which tree-sitter calls for every node.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The defaults make the process half as large again under strain. With less, each reply's buffers are mapped anew.
const KEEP_FREED_MS: c_long = 2;
const MAX_KEPT_BLOCK_KB: c_long = 5 << 10;

fn main() -> std::process::ExitCode {
    mimalloc::option_set(mi_option_purge_delay, KEEP_FREED_MS);
    mimalloc::option_set(mi_option_arena_purge_immediate_size, MAX_KEPT_BLOCK_KB);
    sluice::internal::main()
}
