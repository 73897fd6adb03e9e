//! Remembers host names' addresses, which reqwest would otherwise look up for every new connection.

use std::net::SocketAddr;
use std::time::Duration;

use moka::future::Cache;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};

pub struct CachedDns(Cache<String, Vec<SocketAddr>>);

impl CachedDns {
    pub fn new() -> Self {
        Self(Cache::builder().max_capacity(64).time_to_live(Duration::from_secs(600)).build())
    }
}

impl Resolve for CachedDns {
    fn resolve(&self, name: Name) -> Resolving {
        let known = self.0.clone();
        Box::pin(async move {
            let look_up = async { tokio::net::lookup_host((name.as_str(), 0)).await.map(Iterator::collect) };
            let addresses = known.try_get_with_by_ref(name.as_str(), look_up).await?;
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}
