//! Which definitions the rest of the code uses most.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use super::file::{File, Place};
use super::receiver::is_capital;
use super::{go_on, standing};
use crate::report::Result;
use crate::syntax::{Definition, Kind, Structure};
use crate::text::role::Role;

/// How many files use a name in one way.
#[derive(Default, Clone, Copy)]
struct Files {
    count: u32,
    last: Option<u32>,
}

#[derive(Default, Clone, Copy)]
struct Tally {
    /// As a function, a type or a constant.
    free: Files,
    member: Files,
    /// Its uses are shared among those that define it.
    defining: Files,
}

impl Files {
    fn add(&mut self, file: &File) {
        self.count += u32::from(self.last.replace(file.number as u32) != Some(file.number as u32));
    }
}

/// What an outline shows of a file: no fields, and nothing inside functions.
pub fn outlined(structure: &Structure) -> impl Iterator<Item = &Definition> {
    structure.all().filter(move |it| it.kind != Kind::Field && !it.is_pointer() && !structure.is_local(it))
}

/// Everything that is [`outlined`], most used first and tests last. It reads all the text.
pub fn by_use<'a>(files: impl Iterator<Item = Result<File<'a>>>, stop: &dyn Fn() -> bool) -> Result<Vec<Place>> {
    let (mut tallies, mut all) = (HashMap::<&str, Tally>::default(), Vec::new());
    for file in files {
        go_on(stop)?;
        let file = file?;
        if !file.is_code() {
            continue;
        }
        let structure = file.structure()?;
        let name = |it: &Definition| file.text.get(it.name_byte as usize..it.name_byte as usize + it.name.len());
        for it in outlined(&structure) {
            let is_test = structure.parents(it).chain([it]).any(|it| it.kind == Kind::Module && it.name == "tests");
            let standing = standing(if is_test { Role::Test } else { file.role });
            let owner = structure.owner(it).filter(|_| it.kind == Kind::Method).map(String::from);
            // A block of methods is shown for their sake.
            let name = name(it).filter(|_| !matches!(it.kind, Kind::Implementation | Kind::Module)).unwrap_or_default();
            if standing == 0 {
                tallies.entry(name).or_default().defining.add(&file);
            }
            all.push((standing, name, owner, file.place(it.name_byte as usize)));
        }
        if !matches!(file.role, Role::Generated | Role::Vendored) {
            count_uses(&file, &structure, &mut tallies);
        }
    }
    let share = |name: &str, files: fn(&Tally) -> Files| {
        tallies.get(name).map_or(0, |tally| 100 * files(tally).count / tally.defining.count.max(1))
    };
    all.sort_by_cached_key(|(standing, name, owner, _)| {
        // `get` is called everywhere, but no method is used more than its type.
        let of_method = |owner: &str| share(name, |it| it.member).min(share(owner, |it| it.free)) / 2;
        (*standing, Reverse(owner.as_deref().map_or_else(|| share(name, |it| it.free), of_method)))
    });
    Ok(all.into_iter().map(|(.., place)| place).collect())
}

fn count_uses<'a>(file: &File<'a>, structure: &Structure, tallies: &mut HashMap<&'a str, Tally>) {
    let imported = HashSet::from_iter(structure.imports.iter().flat_map(|import| import.names()));
    for it in structure.uses(file.text, 0..file.text.len()) {
        // Any other word is a keyword or a variable.
        let is_named = it.is_call() || it.name.starts_with(char::is_uppercase) || imported.contains(it.name);
        if !is_named && !it.is_member() {
            continue;
        }
        let tally = tallies.entry(it.name).or_default();
        tally.member.add(file);
        let is_module = |name| imported.contains(name) || is_capital(name) || matches!(name, "var" | "local");
        if !it.is_member() || it.joint() == Some("::") || it.receiver().is_some_and(|it| is_module(it.name)) {
            tally.free.add(file);
        }
    }
}
