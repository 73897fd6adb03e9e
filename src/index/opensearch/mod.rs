//! The engine that a fleet shares: one index in OpenSearch, with the documents, and a head and a claim for each
//! collection. A head holds the generation. A claim only saves work: what keeps two writers apart is the head's version.

mod claim;
mod client;
mod cluster;
mod search;
mod write;

use std::sync::Arc;

use futures::FutureExt;
use url::Url;

use self::client::Client;
use self::cluster::Cluster;
use self::search::Reading;
use self::write::Writing;
use super::engine::{Engine, Pending, Reader, Writer};
use super::generation::Collection;
use crate::config::IndexSettings;
use crate::runtime::{Cpu, RequestContext};
use crate::upstream::Pool;

pub struct OpenSearch(Arc<Cluster>);

impl OpenSearch {
    /// `kind` tells this format and this GitHub from others.
    pub fn new(settings: &IndexSettings, url: &Url, kind: &str, pool: &Pool, cpu: &Cpu) -> Self {
        let client = Client::new(settings, url, pool, cpu);
        Self(Arc::new(Cluster::new(client, format!("{}-{kind}", settings.name))))
    }
}

impl Engine for OpenSearch {
    fn read<'a>(&'a self, cx: &'a RequestContext, collections: &'a [Collection]) -> Pending<'a, Box<dyn Reader>> {
        async move { Ok(Box::new(Reading::begin(&self.0, cx, collections).await?) as Box<dyn Reader>) }.boxed()
    }

    fn write<'a>(&'a self, cx: &'a RequestContext, collection: Collection) -> Pending<'a, Box<dyn Writer>> {
        async move { Ok(Box::new(Writing::begin(&self.0, cx, collection).await?) as Box<dyn Writer>) }.boxed()
    }

    fn collections<'a>(&'a self, cx: &'a RequestContext) -> Pending<'a, Vec<Collection>> {
        self.0.collections(cx).boxed()
    }
}
