//! The release binary against the tests' fakes on loopback. It needs Linux. Each part prints ratios from one run.
//!
//! `cargo bench --bench service -- PART...` runs those parts, or all of them. `docs/performance.md` lists the parts, and
//! the variables that set their sizes.

mod company;
mod corpus;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/it/fake/mod.rs"]
mod fake;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/it/harness.rs"]
mod harness;
mod load;
mod process;
mod scene;
mod strain;
mod work;

use std::time::Duration;

const PARTS: [&str; 8] = ["repository", "company", "embedding", "neighbour", "overload", "burst", "everything", "soak"];

#[tokio::main]
async fn main() {
    let _ = rlimit::increase_nofile_limit(u64::MAX);
    let named: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let length = Duration::from_secs(number("SECS", 10) as u64);
    for part in if named.is_empty() { PARTS.map(String::from).into() } else { named } {
        match part.as_str() {
            "repository" => company::repository().await,
            "company" => company::company().await,
            "embedding" => company::embedding().await,
            "neighbour" => strain::neighbour(length).await,
            "overload" => strain::overload(length).await,
            "burst" => strain::burst().await,
            "everything" => strain::everything(6 * length).await,
            "soak" => strain::soak(120 * length).await,
            _ => panic!("`{part}` is none of {PARTS:?}"),
        }
    }
}

fn number(variable: &str, default: usize) -> usize {
    std::env::var(variable).map_or(default, |value| value.parse().expect("a whole number"))
}
