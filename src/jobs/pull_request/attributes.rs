//! What the head's `.gitattributes` files declare about a pull request's files.

use crate::github::pull::{Located, Pull};
use crate::github::{BlobName, Wanted};
use crate::jobs::Services;
use crate::report::Result;
use crate::runtime::RequestContext;
use crate::text::decode;
use crate::text::role::Attributes;

/// How many folders are asked for one, the shallowest first.
pub const MAX_FOLDERS: usize = 1000;
/// Without a token each is a call, of sixty an hour.
const MAX_ANONYMOUS_FILES: usize = 3;

/// `found` has each file's path and its entry at the head. GraphQL sends the text with the entry.
pub async fn read(
    services: &Services,
    cx: &RequestContext,
    pull: &Pull,
    mut found: Vec<(String, Located)>,
) -> Result<Attributes> {
    found.retain(|(_, entry)| entry.is_file());
    found.truncate(services.github.by_quota(cx, MAX_FOLDERS, MAX_ANONYMOUS_FILES));
    let mut texts = Vec::new();
    for (path, entry) in &found {
        let text = match entry.text() {
            Some(text) => text.to_owned(),
            None => {
                let (repo, name) = (&pull.readable(cx).await?, BlobName::Sha(&entry.oid));
                let blob = services.github.blobs.get(cx, Wanted { repo, path, name, size: Some(entry.size) }).await?;
                decode(&blob.bytes.unwrap_or_default()).text.into()
            }
        };
        texts.push((path.clone(), text));
    }
    if texts.is_empty() {
        return Ok(Attributes::default());
    }
    services.cpu.run_slow(cx, move || Attributes::new(texts.iter().map(|(path, text)| (&**path, &**text)))).await
}
