//! Work that one replica does for all, and short messages that all hear.

use std::sync::LazyLock;
use std::time::Duration;

use futures::StreamExt;
use redis::aio::PubSubStream;
use redis::{Client, Script};
use tokio::sync::broadcast::{Receiver, Sender};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::Fleet;
use super::address::CONNECT_TIMEOUT;
use super::link::{Link, key, millis, script};

/// The waits until it subscribes again.
const AFTER_LOSS: Duration = Duration::from_millis(250);
const AFTER_FAILURE: Duration = Duration::from_secs(5);

static LEAD: LazyLock<Script> = LazyLock::new(|| script(include_str!("lead.lua")));

impl Fleet {
    /// Whether this replica is the one to do the work of this name. It stays so while it is present and asks again within
    /// `keep_for`. Without Redis, every replica is.
    pub async fn lead(&self, name: &str, keep_for: Duration) -> bool {
        let Some(link) = &self.link else { return true };
        let mut call = LEAD.key(key(format!("leader:{name}")));
        call.key(key("replicas")).arg(link.id.to_string()).arg(millis(keep_for));
        link.run(&call).await.unwrap_or(true)
    }

    /// To the other replicas that are connected now.
    pub async fn announce(&self, text: &str) -> Option<()> {
        let link = self.link.as_ref()?;
        let (mut control, publish) =
            (link.connections()?.control, redis::Cmd::publish(key("news"), format!("{} {text}", link.id)));
        match link.in_time(1, publish.exec_async(&mut control)).await {
            // A server that allows no channels may still keep the leases.
            Err(cause) if !cause.is_io_error() => link.metrics.fleet_errors.inc(),
            result => return link.or_lose(result),
        }
        None
    }

    /// What the others announce from now on. `None` is heard when some of it may have been missed.
    pub fn news(&self) -> Option<Receiver<Option<String>>> {
        Some(self.link.as_ref()?.news.subscribe())
    }
}

/// The subscription also shows that this replica is present: it outlasts a freeze of this process, but not its end. While
/// the server does not allow it, a frozen replica is taken for a killed one.
pub async fn subscribe(client: &Client, link: &Link) -> AbortOnDropHandle<()> {
    let (client, news, own) = (client.clone(), link.news.clone(), link.id.to_string());
    let mut messages = listen(&client, &own, &news).await;
    AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            while let Some(stream) = &mut messages
                && let Some(message) = stream.next().await
            {
                let payload = message.get_payload::<String>().unwrap_or_default();
                if let Some((_, text)) = payload.split_once(' ').filter(|(sender, _)| *sender != own) {
                    let _ = news.send(Some(text.into()));
                }
            }
            sleep(if messages.is_some() { AFTER_LOSS } else { AFTER_FAILURE }).await;
            messages = listen(&client, &own, &news).await;
        }
    }))
}

async fn listen(client: &Client, own: &str, news: &Sender<Option<String>>) -> Option<PubSubStream> {
    let subscribing = async {
        let mut channels = client.get_async_pubsub().await.ok()?;
        channels.subscribe(&[key(format!("replicas:{own}")), key("news")]).await.ok().map(|()| channels)
    };
    let messages = timeout(CONNECT_TIMEOUT, subscribing).await.ok()??.into_on_message();
    let _ = news.send(None);
    Some(messages)
}
