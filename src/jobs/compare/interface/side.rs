//! What the changed source files offer at one of the two commits.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;

use super::exports::{self, Exports};
use super::offers::{offers, protocols};
use super::visibility::Visibility;
use crate::jobs::compare::trees::{Pair, Trees, go_on};
use crate::jobs::memo::Stop;
use crate::report::{Gap, Reason, Result};
use crate::syntax::chunk::Lines;
use crate::syntax::{Definition, Kind, Structure};
use crate::text::language::{Family, Language};
use crate::text::role::Role;
use crate::text::terms;

/// Above any that people write, since a change past it would go unseen.
const MAX_SIGNATURE_BYTES: usize = 20_000;
/// How many of a class's bases, and of theirs, are looked at for a member.
pub const MAX_BASES: usize = 16;
/// Other programs call nothing that these define.
const WITHOUT_INTERFACE: [&str; 7] = ["Batchfile", "CSS", "Jupyter Notebook", "Less", "PowerShell", "SCSS", "Shell"];

static ANNOTATIONS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^((@[A-Z][[:word:].]*(\([^)]*\))?|#?\[[^\]]*\]) )+").expect("a valid pattern"));

pub struct Public {
    /// Which of the changed files it is in.
    pub file: usize,
    pub language: Language,
    /// With its owners, as in `Cart.pay`.
    pub name: String,
    pub kind: Kind,
    pub signature: String,
}

#[derive(Default)]
pub struct Side {
    pub public: Vec<Public>,
    by_name: HashMap<String, Vec<usize>>,
    /// The names that changed files take from others and offer as their own, as `__init__.py` does.
    pub passed_on: BTreeSet<(usize, String)>,
    pub exports: Exports,
    pub doubts: Vec<(usize, Gap)>,
}

impl Public {
    pub fn owner(&self) -> Option<&str> {
        Some(self.name.rsplit_once('.')?.0)
    }

    pub fn own_name(&self) -> &str {
        self.name.rsplit('.').next().unwrap_or_default()
    }
}

impl Side {
    pub fn read(trees: &Trees, pairs: &[Pair], side: usize, stop: Stop) -> Result<Self> {
        let (snapshot, mut found) = (&trees.snapshots[side], Self::default());
        let source = |path: &str| -> Result<_> {
            go_on(stop)?;
            Ok(snapshot.text(path)?.zip(snapshot.structure(path)?).map(|(file, structure)| (file.text, structure)))
        };
        for path in snapshot.entries().iter().map(|entry| &entry.path).filter(|path| exports::is_index(path)) {
            if let Some((text, structure)) = source(path)?.filter(|_| snapshot.role(path) == Role::Source) {
                let module = exports::module(path);
                for name in exports::passed_on(path, &text, &structure) {
                    found.exports.entry(name).or_default().insert(module.clone());
                }
            }
        }
        for (file, pair) in pairs.iter().enumerate().filter(|(_, it)| it.sides[side].iter().any(|it| it.is_file())) {
            let path = pair.paths()[side].unwrap_or_default();
            let has_interface = |it: &Language| it.family() == Family::Code && !WITHOUT_INTERFACE.contains(&it.name());
            let Some(language) = Language::of_path(path).filter(has_interface) else { continue };
            if snapshot.role(path) != Role::Source {
                continue;
            }
            let Some((text, structure)) = source(path)? else {
                found.doubts.push((file, Gap::new(Reason::NoContent, "its definitions are not known")));
                continue;
            };
            found.doubts.extend(structure.doubt(1..=u32::MAX).map(|gap| (file, gap)));
            found.doubts.extend(unseen(language).map(|detail| (file, Gap::new(Reason::Incomplete, detail))));
            if exports::is_way_in(path) {
                let on_demand = exports::on_demand(&text, &structure);
                if on_demand.as_ref().is_some_and(Vec::is_empty) {
                    let detail = "the names that its `__getattr__` provides are not known";
                    found.doubts.push((file, Gap::new(Reason::Incomplete, detail)));
                }
                let is_index = exports::is_index(path) || language.name() == "Rust";
                let passed_on = is_index.then(|| exports::passed_on(path, &text, &structure));
                let lists = passed_on.into_iter().chain(on_demand).chain([exports::modules(&text, &structure)]);
                for name in lists.flatten().filter(|it| !it.starts_with('_')) {
                    // A module that is taken whole stands for its names, since its own file may not have changed.
                    let whole = name.strip_prefix('*').map(|module| format!("{module}.*"));
                    found.passed_on.insert((file, whole.unwrap_or(name)));
                }
            }
            let visibility = Visibility::new(language, path, &text, &structure, &found.exports);
            let (mut all, mut seen, lines) = (Vec::from_iter(structure.all()), HashSet::new(), Lines::new(&text));
            all.sort_by_key(|it| it.name_byte);
            for (at, definition) in all.iter().enumerate().filter(|(_, it)| visibility.is_public(it)) {
                go_on(stop)?;
                let end = lines.bytes(definition.start_line as usize - 1..definition.end_line as usize).end;
                let next = all[at + 1..].iter().find(|it| it.depth <= definition.depth).map(|it| it.name_byte as usize);
                let end = end.min(next.unwrap_or(end)).max(definition.head.end as usize);
                let signature = signature(language.name(), &structure, definition, &text[..end]);
                let own = (full_name(&structure, definition), signature);
                let offered = offers(language.name(), definition, own, &text[..end]).into_iter();
                for (name, signature) in offered.filter(|offer| seen.insert(offer.clone())) {
                    found.by_name.entry(name.clone()).or_default().push(found.public.len());
                    found.public.push(Public { file, language, name, kind: definition.kind, signature });
                }
            }
        }
        Ok(found)
    }

    pub fn has(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    /// Whether the file has the member's class here, in a language where that holds all of its members.
    pub fn has_class_of(&self, member: &Public) -> bool {
        matches!(member.language.name(), "Python" | "JavaScript" | "TypeScript" | "Java" | "PHP" | "Dart")
            && member.owner().is_some_and(|owner| self.named(owner).any(|it| it.file == member.file))
    }

    /// Whether it has in another form what the other side has: a protocol that a type's own declaration names, or a
    /// name that was defined twice, as in both arms of a `try`.
    pub fn has_otherwise(&self, public: &Public) -> bool {
        match public.language.name() {
            "Swift" if public.kind == Kind::Implementation => {
                let mut declared = self.named(public.owner().unwrap_or_default());
                declared.any(|it| protocols(&it.signature).any(|name| name == public.own_name()))
            }
            "Python" | "Ruby" => {
                !public.kind.is_callable() && self.named(&public.name).any(|it| it.file == public.file)
            }
            _ => false,
        }
    }

    /// Whether a changed file defines the name or passes it on, or may do so with a `*`.
    pub fn offers(&self, file: usize, name: &str) -> bool {
        let has_star = || self.exports.keys().any(|it| it.starts_with('*'));
        self.passed_on.contains(&(file, name.into())) || self.named(name).any(|it| it.file == file || has_star())
    }

    /// What its owner gets from a base class on this side, in place of this member of the other.
    pub fn inherited(&self, member: &Public) -> Option<&Public> {
        let mut classes = vec![member.owner()?];
        for at in 0..MAX_BASES {
            let declared = self.named(classes.get(at)?).filter(|it| it.kind.is_type());
            for (_, base) in declared.flat_map(|it| terms::words(&it.signature)) {
                if classes.contains(&base) || !self.has(base) {
                    continue;
                }
                let mut members = self.named(&format!("{base}.{}", member.own_name())).peekable();
                if let Some(&first) = members.peek() {
                    return members.find(|it| it.signature == member.signature).or(Some(first));
                }
                classes.push(base);
            }
        }
        None
    }

    fn named(&self, name: &str) -> impl Iterator<Item = &Public> + use<'_> {
        self.by_name.get(name).into_iter().flatten().map(|at| &self.public[*at])
    }
}

/// What users of a file in this language depend on, and its definitions do not show.
fn unseen(language: Language) -> Option<&'static str> {
    match language.name() {
        "Vue" | "Svelte" => Some("a component's props, events and slots are not compared"),
        "SQL" => Some("columns, return types and what `ALTER` does are not compared"),
        _ => None,
    }
}

/// A namespace that holds the whole file would only make every name longer.
fn full_name(structure: &Structure, definition: &Definition) -> String {
    let owners = structure.parents(definition).enumerate().filter(|(nth, it)| {
        it.kind != Kind::Module || (*nth == 0 && !definition.kind.is_type() && definition.kind != Kind::Module)
    });
    let owners = definition.receiver.iter().chain(owners.map(|(_, it)| &it.name));
    let mut names = Vec::from_iter([&definition.name].into_iter().chain(owners).map(String::as_str));
    names.reverse();
    names.join(".")
}

/// Neither annotations nor a value are part of it, but for a field's number in Protobuf. `text` ends with the definition.
fn signature(language: &str, structure: &Structure, definition: &Definition, text: &str) -> String {
    let end = match definition.kind {
        Kind::Field if language == "TypeScript" && definition.end_line > definition.start_line => text.len(),
        _ => text.len().min(definition.head.end as usize + rest_of_type(definition, text).unwrap_or(0)),
    };
    let head = definition.head.start..end as u32;
    let whole = structure.signature_within(&Definition { head, ..definition.clone() }, text, MAX_SIGNATURE_BYTES);
    let whole = ANNOTATIONS.replace(&whole, "");
    let has_value = matches!(definition.kind, Kind::Constant | Kind::Field) && language != "Protocol Buffer";
    whole.split_once(" = ").filter(|_| has_value).map_or(&*whole, |(declared, _)| declared.trim_end()).into()
}

/// How many bytes behind its head still declare it: the fields that Rust gives no names, and an alias's later lines.
fn rest_of_type(definition: &Definition, text: &str) -> Option<usize> {
    let (start, end) = (definition.head.start as usize, definition.head.end as usize);
    let (head, rest) = (text.get(start..end)?, text.get(end..text.floor_char_boundary(end + MAX_SIGNATURE_BYTES))?);
    match definition.kind {
        Kind::Field | Kind::Type if rest.starts_with('(') => {
            let mut depth = 0;
            let last = rest.bytes().position(|byte| {
                depth += i32::from(byte == b'(') - i32::from(byte == b')');
                depth == 0
            })?;
            (definition.kind == Kind::Field || rest[..last].contains("pub ")).then_some(last + 1)
        }
        Kind::Type if head.contains("type ") && rest.starts_with('\n') && !head.trim_end().ends_with('{') => {
            let lines =
                ((definition.end_line - definition.start_line) as usize).checked_sub(head.matches('\n').count())?;
            Some(rest.match_indices('\n').nth(lines).map_or(rest.len(), |(at, _)| at))
        }
        _ => None,
    }
}
