//! The changes to a project's dependencies and configuration.

use std::borrow::Cow;
use std::sync::Arc;

use futures::{StreamExt, stream};

use super::reply::ConfigChange;
use crate::github::pull::Section;
use crate::jobs::Services;
use crate::jobs::changes::files::{Content, File, key};
use crate::jobs::changes::gaps;
use crate::jobs::memo::Stop;
use crate::report::{Error, Gap, Reason, Result};
use crate::runtime::{Portion, RequestContext};
use crate::syntax::manifests::{DependencyChange, Kind};
use crate::text::content::is_secret_path;
use crate::text::language::Language;
use crate::text::role::Role;
use crate::text::{Marks, Masked, decode};

const MAX_CONFIG_BYTES: usize = 4000;
const MAX_DEPENDENCY_CHANGES: usize = 10_000;

/// What one file gave, and what it did not.
type Found<T> = (Vec<T>, Vec<Gap>);

/// Those of manifests come before those of lock files, which follow from them. Vendored ones come last.
pub async fn dependency_changes(
    services: &Services,
    cx: &RequestContext,
    files: &Arc<[File]>,
) -> Section<Vec<DependencyChange>> {
    let is_wanted = |file: &File| file.manifests.iter().any(Option::is_some);
    let mut wanted: Vec<_> = (0..files.len()).filter(|at| is_wanted(&files[*at])).collect();
    wanted.sort_by_key(|at| (files[*at].role == Role::Vendored, files[*at].lock_file().is_some()));
    let weigh = |it: &DependencyChange| {
        let texts = it.old_version.iter().chain(&it.new_version).chain([&it.group, &it.package]);
        300 + it.file_path.len() + texts.map(|text| text.len()).sum::<usize>()
    };
    let (mut changes, mut gaps) =
        read_each(services, cx, files, ("dependencies", wanted), dependencies_in, weigh).await;
    if changes.len() > MAX_DEPENDENCY_CHANGES {
        let detail = format!("only the first {MAX_DEPENDENCY_CHANGES} changes are listed; narrow it with `paths`");
        gaps.push(Gap::new(Reason::ListCapped, detail));
        changes.truncate(MAX_DEPENDENCY_CHANGES);
    }
    Section::list(changes, gaps)
}

pub async fn config_changes(
    services: &Services,
    cx: &RequestContext,
    files: &Arc<[File]>,
) -> Section<Vec<ConfigChange>> {
    let wanted = (0..files.len()).filter(|at| is_config(&files[*at])).collect();
    let weigh = |it: &ConfigChange| it.file_path.len() + it.content.as_deref().map_or(0, str::len);
    let (changes, gaps) = read_each(services, cx, files, ("config", wanted), config_in, weigh).await;
    Section::list(changes, gaps)
}

/// Reads each wanted file in a turn of its own, or finds it read already under this name.
async fn read_each<T: Clone + Send + Sync + 'static>(
    services: &Services,
    cx: &RequestContext,
    files: &Arc<[File]>,
    (name, wanted): (&'static str, Vec<usize>),
    read: fn(&File, Stop) -> Found<T>,
    weigh: fn(&T) -> usize,
) -> Found<T> {
    let give_up = cx.portion(Portion::LastStep).deadline;
    let read_one = |at: usize| {
        let (key, files) = (key(name, "", &files[at..=at]), Arc::clone(files));
        services.memo.get(cx, give_up, key, move |stop: Stop| -> Result<_> {
            let found = (!stop()).then(|| read(&files[at], stop)).filter(|_| !stop());
            let found = found.ok_or_else(|| Error::deadline("the file to be read"))?;
            let bytes = found.0.iter().map(weigh).sum();
            Ok((found, bytes))
        })
    };
    let calls = Vec::from_iter(wanted.iter().copied().map(read_one));
    let mut results = stream::iter(calls).buffered(services.cpu.cores()).enumerate();
    let (mut items, mut gaps) = (Vec::new(), Vec::new());
    while items.len() <= MAX_DEPENDENCY_CHANGES
        && let Some((nth, result)) = results.next().await
    {
        let found = result.unwrap_or_else(|error| Arc::new((Vec::new(), vec![Gap::from(&error)])));
        items.extend(found.0.iter().take(MAX_DEPENDENCY_CHANGES + 1).cloned());
        gaps.extend(found.1.iter().map(|gap| (files[wanted[nth]].listed.filename.as_str(), gap.clone())));
    }
    (items, gaps::merged(gaps))
}

fn dependencies_in(file: &File, stop: Stop) -> Found<DependencyChange> {
    let not_understood = |detail: &str| vec![Gap::new(Reason::MalformedManifest, detail)];
    let [old, new] = file.manifests;
    let Some(manifest) = new.or(old) else { return Found::default() };
    if file.change.keeps_content() && old.is_some() && new.is_some() {
        return Found::default();
    }
    if manifest.kind == Kind::Unsupported {
        return (Vec::new(), not_understood("this kind of file is not parsed, so read its diff"));
    }
    // A file that is renamed to or from a manifest's name lists nothing under the other.
    match [0, 1].map(|side| file.manifests[side].map_or(Ok("".into()), |_| text(file, side))) {
        [Ok(old), Ok(new)] => {
            let changes = manifest.changes(&file.listed.filename, [&old, &new], stop);
            let gaps = (!changes.is_whole).then(|| not_understood("not all of it could be parsed, so read its diff"));
            (changes.found, gaps.unwrap_or_default())
        }
        [Err(gaps), _] | [_, Err(gaps)] => (Vec::new(), gaps),
    }
}

fn config_in(file: &File, _: Stop) -> Found<ConfigChange> {
    let is_withheld = matches!(file.content, Content::Withheld);
    let has_new_text = file.change.new.is_some() && !file.change.keeps_content() && !is_withheld;
    let (whole, gaps) = match has_new_text.then(|| text(file, 1)).transpose() {
        Ok(text) => (text.map(Masked::new), Vec::new()),
        Err(gaps) => (None, gaps),
    };
    let content = whole.as_ref().map(|text| text.truncated(MAX_CONFIG_BYTES));
    let marks = Marks {
        redacted: is_withheld || content.as_ref().is_some_and(Masked::is_redacted),
        truncated: whole.is_some_and(|text| text.len() > MAX_CONFIG_BYTES),
    };
    let (file_path, change_type) = (file.listed.filename.clone(), file.listed.status.clone());
    (vec![ConfigChange { file_path, change_type, content, marks }], gaps)
}

/// The text at the merge base (0) or at the head (1), or why there is none.
fn text(file: &File, side: usize) -> Result<Cow<'_, str>, Vec<Gap>> {
    let not_text = || vec![Gap::new(Reason::NotText, "it could not be read as text")];
    match &file.content {
        Content::Texts(sides) => Some(decode(&sides[side]).text).filter(|it| !it.contains('\0')).ok_or_else(not_text),
        Content::Unread(why) => Err(why.gaps.clone()),
        Content::NotNeeded | Content::Withheld => Err(not_text()),
    }
}

/// Settings for the program, its build, its tools or its deployment. Manifests have a section of their own.
fn is_config(file: &File) -> bool {
    let path = file.listed.filename.to_lowercase();
    let name = path.rsplit('/').next().unwrap_or_default();
    let is_called_so = name.split('.').rev().skip(1).any(|part| matches!(part, "config" | "conf" | "settings"));
    let is_in_config_folder =
        path.split('/').rev().skip(1).any(|folder| matches!(folder, "config" | "conf" | "settings"));
    let language = Language::of_path(&path).map(Language::name);
    match (file.role, language) {
        _ if file.manifests.iter().flatten().any(|it| matches!(it.kind, Kind::List | Kind::Lock)) => false,
        (Role::Config, Some("JSON" | "XML")) => {
            is_called_so
                || is_in_config_folder
                || name.contains("config")
                || name.starts_with('.')
                || !path.contains('/')
        }
        (Role::Config, Some(language)) => !matches!(language, "CSV" | "HTML" | "SVG" | "Text"),
        (Role::Config, None) => name.starts_with('.') || is_called_so || is_secret_path(&path),
        (Role::Source, Some("Python" | "Ruby" | "PHP")) => {
            is_called_so || path.starts_with("config/") || path.contains("/settings/")
        }
        (Role::Source, Some("JavaScript" | "TypeScript")) => name.contains(".config.") || name.starts_with('.'),
        _ => false,
    }
}
