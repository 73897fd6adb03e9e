//! Which packages a change to a manifest or a lock file adds, removes or moves to another version.

mod cargo;
mod declared;
mod go;
mod gradle;
mod locks;
mod maven;
mod npm;
mod python;
mod ruby;
mod setup_py;
mod tables;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::BTreeSet;

use declared::{Declared, Pin};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::text::{Marks, Masked};

/// A program writes a lock file, and people write the others.
const MAX_LOCK_BYTES: u64 = 24 << 20;
const MAX_MANIFEST_BYTES: u64 = 2 << 20;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct DependencyChange {
    pub file_path: String,
    /// `cargo`, `npm`, `python`, `go`, `ruby`, `maven` or `composer`.
    pub ecosystem: String,
    pub package: Masked,
    /// The manifest's own name for the list that holds it, such as `devDependencies`. In a lock file, `locked`.
    pub group: Masked,
    /// `added`, `removed` or `changed`.
    pub change: String,
    /// As the file states it: a range, a path or an address, or `*` for any. An exact pin has no `==`.
    pub old_version: Option<Masked>,
    pub new_version: Option<Masked>,
    #[serde(flatten)]
    pub marks: Marks,
}

/// A kind of file that lists dependencies.
#[derive(Clone, Copy)]
pub struct Manifest {
    ecosystem: &'static str,
    pub kind: Kind,
    read: fn(&str, &mut Declared) -> Option<()>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    List,
    /// It holds a build's other settings too.
    Build,
    Lock,
    /// Its name is known, and its format is not.
    Unsupported,
}

#[derive(Debug, Default)]
pub struct Changes {
    pub found: Vec<DependencyChange>,
    /// False if a side is malformed or too costly to read, or the sides differ in something that was not understood.
    pub is_whole: bool,
}

/// Whole names, and endings with their dot.
const UNSUPPORTED: &str = ".lock .lockb .lockfile .lock.json .lock.hcl .csproj .fsproj .vbproj .cabal .podspec .sbt \
    .opam packages.config Directory.Packages.props paket.dependencies Package.swift Package.resolved Podfile Cartfile \
    Cartfile.resolved pubspec.yaml mix.exs rebar.config gleam.toml conanfile.txt conanfile.py vcpkg.json deps.edn \
    environment.yml environment.yaml conda-lock.yml pixi.toml pylock.toml stack.yaml project.clj ivy.xml MODULE.bazel \
    deno.json deno.jsonc bower.json Gopkg.toml glide.yaml cpanfile shard.yml build.zig.zon Project.toml Manifest.toml";

impl Manifest {
    pub fn of(path: &str) -> Option<Self> {
        use Kind::*;
        let name = path.rsplit('/').next()?;
        let ends = |ending: &str| name.ends_with(ending);
        let is_listed = |it: &str| it == name || (it.starts_with('.') && ends(it));
        let (ecosystem, kind, read): (_, _, fn(&str, &mut Declared) -> _) = match name {
            "Cargo.toml" => ("cargo", List, cargo::manifest),
            "Cargo.lock" => ("cargo", Lock, cargo::lock),
            "package.json" => ("npm", List, npm::manifest),
            "pnpm-workspace.yaml" => ("npm", Build, npm::pnpm_workspace),
            "package-lock.json" | "npm-shrinkwrap.json" => ("npm", Lock, npm::lock),
            "pnpm-lock.yaml" => ("npm", Lock, npm::pnpm_lock),
            "yarn.lock" => ("npm", Lock, npm::yarn_lock),
            "go.mod" | "go.work" => ("go", List, go::module),
            "go.sum" | "go.work.sum" => ("go", Lock, go::sums),
            "pyproject.toml" => ("python", List, python::pyproject),
            "Pipfile" => ("python", List, python::pipfile),
            "setup.cfg" => ("python", List, python::setup_cfg),
            "setup.py" => ("python", List, setup_py::read),
            "uv.lock" | "poetry.lock" | "pdm.lock" => ("python", Lock, locks::python),
            "Pipfile.lock" => ("python", Lock, locks::pipenv),
            _ if python::is_requirements(path) => ("python", List, python::requirements),
            _ if ends("Gemfile.lock") || ends(".gemfile.lock") || name == "gems.locked" => ("ruby", Lock, ruby::lock),
            _ if ends("Gemfile") || ends(".gemfile") || ends(".gemspec") || name == "gems.rb" => {
                ("ruby", Build, ruby::gemfile)
            }
            "pom.xml" => ("maven", Build, maven::pom),
            _ if ends(".gradle") || ends(".gradle.kts") => ("maven", Build, gradle::script),
            _ if ends(".versions.toml") => ("maven", Build, gradle::catalog),
            _ if ends("gradle.lockfile") => ("maven", Lock, gradle::lock),
            "composer.json" => ("composer", Build, npm::composer),
            "composer.lock" => ("composer", Lock, locks::composer),
            _ if UNSUPPORTED.split_whitespace().any(is_listed) => ("", Unsupported, |_, _| None),
            _ => return None,
        };
        Some(Self { ecosystem, kind, read })
    }

    pub fn max_bytes(self) -> u64 {
        if self.kind == Kind::Lock { MAX_LOCK_BYTES } else { MAX_MANIFEST_BYTES }
    }

    /// An absent side is an empty text. A long reading gives up once `stop` says so.
    pub fn changes(self, path: &str, texts: [&str; 2], stop: &dyn Fn() -> bool) -> Changes {
        let read = |text: &str| {
            let mut declared = Declared::new(stop);
            let is_read = text.trim().is_empty()
                || (text.len() as u64 <= self.max_bytes() && !stop() && (self.read)(text, &mut declared).is_some());
            (is_read && !declared.is_full()).then_some(declared)
        };
        let [Some(old), Some(new)] = texts.map(read) else { return Changes::default() };
        let keys: BTreeSet<_> = old.pins.keys().chain(new.pins.keys()).collect();
        let changed = keys.into_iter().filter(|key| old.pins.get(key) != new.pins.get(key));
        let places = old.pins.values().flatten().map(Pin::place).collect();
        let found = changed.map(|key| self.describe(path, key, [old.pins.get(key), new.pins.get(key)], &places));
        Changes { found: found.collect(), is_whole: old.unclear == new.unclear }
    }

    /// `places` are the registries that the file used before.
    fn describe(
        self,
        path: &str,
        key: &(String, String),
        pins: [Option<&BTreeSet<Pin>>; 2],
        places: &BTreeSet<&str>,
    ) -> DependencyChange {
        let [mut old, mut new] = pins.map(|pins| pins.cloned().unwrap_or_default());
        // A lock file can hold many versions of one package, and those that stay are no news.
        if self.kind == Kind::Lock {
            (old, new) = (&old - &new, &new - &old);
        }
        let own_places: BTreeSet<_> = old.iter().map(Pin::place).collect();
        let is_from_elsewhere = |pin: &Pin| match old.is_empty() {
            true => !places.is_empty() && !places.contains(pin.place()),
            false => !own_places.contains(pin.place()),
        };
        let names_registry = new.iter().any(is_from_elsewhere)
            || old.iter().map(|pin| &pin.version).eq(new.iter().map(|pin| &pin.version));
        let [old_version, new_version] = [old, new].map(|pins| {
            let shown = pins.iter().map(|pin| if names_registry { pin.to_string() } else { pin.version.clone() });
            (!pins.is_empty()).then(|| Masked::new(Vec::from_iter(shown).join(" || ")))
        });
        let (group, package) = (Masked::new(&key.0), Masked::new(&key.1));
        let marks = Marks::of(old_version.iter().chain(&new_version).chain([&group, &package]));
        DependencyChange {
            file_path: path.to_owned(),
            ecosystem: self.ecosystem.into(),
            package,
            group,
            change: match (&old_version, &new_version) {
                (None, _) => "added",
                (_, None) => "removed",
                _ => "changed",
            }
            .into(),
            old_version,
            new_version,
            marks,
        }
    }
}
