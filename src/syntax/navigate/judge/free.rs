//! Uses of what is reached through a module: a function, a type or a constant.

use super::{Judge, is_self, names_files};
use crate::syntax::navigate::receiver::is_capital;
use crate::syntax::navigate::target::Confidence::{self, High, Low, Medium};
use crate::syntax::uses::Use;
use crate::syntax::{Definition, Kind};

/// Of one name in one file.
const MAX_DEFINITIONS: usize = 100;

impl Judge<'_> {
    /// For a function, type or constant that is no member.
    pub(super) fn as_free(&self, it: Use, line: u32) -> Option<Confidence> {
        let (file, target, language) = (self.file, self.target, self.file.language());
        let is_seen = |definition: &Definition| {
            let function = file.structure.parents(definition).find(|parent| parent.kind.is_callable());
            !file.is_member(definition) && function.is_none_or(|it| (it.start_line..=it.end_line).contains(&line))
        };
        let own =
            file.defined.iter().take(MAX_DEFINITIONS).filter(|(it, _)| is_seen(it) && it.kind != Kind::Implementation);
        let own = own.max_by_key(|(it, is_wanted)| (file.structure.is_local(it), *is_wanted));
        if let Some((_, is_wanted)) = own.filter(|_| !it.is_member() || it.receiver().is_some_and(is_self))
            && (!it.is_member() || !matches!(language, "Python" | "Rust" | "Go"))
            && file.import_at(it).is_none()
        {
            return is_wanted.then_some(High);
        }
        if target.modules.is_empty() {
            return None;
        }
        if let Some(import) = file.import_at(it) {
            return target.through(import, file, it.name);
        }
        if it.is_member() {
            return self.through_module(it);
        }
        let mut wildcards = file.structure.imports.iter().filter(|import| import.names().any(|name| name == "*"));
        match (language, file.import_of(it.name)) {
            ("Go", None) if target.is_beside(file.file) => Some(High),
            ("Go", Some(_)) => None,
            (_, Some(import)) if !names_files(language) => target.through(import, file, it.name),
            ("Go" | "Python" | "Rust", _) => {
                // In Python, a common name that is not imported is a built-in one.
                let is_built_in = language == "Python"
                    && wildcards.clone().next().is_none()
                    && target.former_path != Some(file.file.path)
                    && !self.is_rare(it);
                let may_have_it = language != "Go" && !is_built_in;
                let found = wildcards.find_map(|import| target.through(import, file, it.name));
                found.or((may_have_it && (it.is_call() || target.is_type)).then_some(Low))
            }
            ("Shell" | "Ruby" | "SQL", _) => Some(Medium),
            // Scripts may share one scope, and frameworks import by themselves.
            ("JavaScript" | "TypeScript" | "Vue" | "Svelte", _) if !it.is_call() && !target.is_type => Some(Low),
            _ if it.is_call() || it.name.starts_with(char::is_uppercase) || target.is_beside(file.file) => Some(Medium),
            _ => Some(Low),
        }
    }

    /// As in `cart.pay`, where `cart` would have to be its module.
    fn through_module(&self, it: Use) -> Option<Confidence> {
        let (file, target, language) = (self.file, self.target, self.file.language());
        let has_only_methods = matches!(language, "Go" | "Python" | "Elixir")
            || (matches!(language, "Rust" | "C" | "C++" | "PHP" | "Ruby") && it.joint() != Some("::"));
        let otherwise = (!has_only_methods).then_some(if language == "SQL" { Medium } else { Low });
        let Some(receiver) = it.receiver() else { return otherwise };
        let is_module = target.modules.contains(file.originals.get(receiver.name).unwrap_or(&receiver).name);
        match file.import_of(receiver.root().name).filter(|_| !names_files(language)) {
            Some(import) => match target.through(import, file, it.name) {
                Some(_) if is_module && receiver.is_member() => Some(High),
                found if receiver.is_member() || language == "Elixir" => {
                    found.and(is_module.then_some(High).or(otherwise))
                }
                found => found,
            },
            None if language == "Go" => None,
            // A module can be passed around, which is worth a look only if the name is a rare one.
            None if language == "Python" => self.is_rare(it).then_some(Low),
            None if is_module || matches!(receiver.name, "crate" | "super" | "__MODULE__") => Some(High),
            None if matches!(receiver.root().name, "std" | "core" | "java") => None,
            // Another class's member, as in `Math.max`.
            None if is_capital(receiver.name) && !target.is_type => None,
            None if receiver.root().name == "crate" || !has_only_methods && target.is_named_by(receiver.name) => {
                Some(Medium)
            }
            None => otherwise,
        }
    }

    pub(super) fn in_terraform(&self, it: Use) -> Option<Confidence> {
        let receiver = it.receiver().map(|it| it.name);
        let is_own = receiver.is_some_and(|name| self.target.modules.contains(name));
        match receiver {
            Some(_) if self.target.is_beside(self.file.file) => is_own.then_some(High),
            // An output of a module, and an argument for one.
            Some(_) => (it.receiver()?.root().name == "module" && self.target.is_field).then_some(Medium),
            None => (self.target.modules.contains("var") && !self.target.is_beside(self.file.file)).then_some(Low),
        }
    }
}
