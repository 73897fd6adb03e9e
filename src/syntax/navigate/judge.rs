//! Whether a use of a name means the definitions that were asked for. `None` says that it plainly does not.

use std::collections::HashMap;

use super::file::Opened;
use super::receiver::{self, Binding, is_capital};
use super::target::Confidence::{self, High, Low, Medium};
use super::target::{Target, is_member};
use crate::syntax::uses::{Use, is_letter};
use crate::syntax::{Definition, Kind};

/// A name with more owners is a common one, and that a file names one of them says little.
const MAX_SOUGHT_OWNERS: usize = 20;
/// A longer name is seldom used by two libraries.
const MAX_COMMON_NAME_BYTES: usize = 8;
/// Of one name in one file.
const MAX_DEFINITIONS: usize = 100;

/// The members of every language's own maps, lists and strings.
const EVERYDAY: [&str; 14] =
    ["get", "set", "add", "put", "pop", "push", "append", "insert", "remove", "update", "len", "size", "map", "join"];

/// For the uses in one file, in order.
pub struct Judge<'a> {
    file: &'a Opened<'a>,
    target: &'a Target<'a>,
    /// Whether the file names an owner, or lies beside one.
    knows_owner: bool,
    /// The functions that have a variable of that name, each with the line that declares it.
    shadowed: HashMap<u32, u32>,
    bindings: HashMap<&'a str, Vec<Binding<'a>>>,
}

impl<'a> Judge<'a> {
    pub fn new(file: &'a Opened<'a>, target: &'a Target<'a>) -> Self {
        let is_named = |owner: &&str| file.file.text.contains(*owner);
        let knows_owner = target.is_beside(file.file) || target.owners.iter().take(MAX_SOUGHT_OWNERS).any(is_named);
        Self { file, target, knows_owner, shadowed: HashMap::new(), bindings: HashMap::new() }
    }

    pub fn confidence(&mut self, it: Use<'a>, line: u32) -> Option<Confidence> {
        let target = self.target;
        match target {
            Target { is_defined: false, owners, .. } if owners.is_empty() => Some(Medium),
            // A type's member may be reached through any value, but a module's only through its name.
            Target { is_defined: false, owners, .. } => match self.as_member(it, line)? {
                High => Some(High),
                _ => owners.iter().any(|owner| is_capital(owner)).then_some(Low),
            },
            _ if self.file.language() == "HCL" => self.in_terraform(it),
            _ if !it.is_member() && self.is_variable(it, line) => None,
            Target { owners, .. } => {
                let as_member = if owners.is_empty() { None } else { self.as_member(it, line) };
                as_member.into_iter().chain(self.as_free(it, line)).min()
            }
        }
    }

    /// For a function, type or constant that is no member.
    fn as_free(&self, it: Use, line: u32) -> Option<Confidence> {
        let (file, target, language) = (self.file, self.target, self.file.language());
        let is_seen = |definition: &Definition| {
            let function = file.structure.parents(definition).find(|parent| parent.kind.is_callable());
            !is_member(file, definition) && function.is_none_or(|it| (it.start_line..=it.end_line).contains(&line))
        };
        let own = self.defined().filter(|(it, _)| is_seen(it) && it.kind != Kind::Implementation);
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
                let found = wildcards.find_map(|import| target.through(import, file, it.name));
                found.or((language != "Go" && (it.is_call() || target.is_type)).then_some(Low))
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
        let is_module = target.modules.contains(receiver.name);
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

    /// For a method or a field.
    fn as_member(&mut self, it: Use<'a>, line: u32) -> Option<Confidence> {
        let (file, target, language) = (self.file, self.target, self.file.language());
        let around = file.structure.around(line).find_map(|it| match it.kind {
            kind if kind.is_callable() => it.receiver.as_deref(),
            _ => Some(it.name.as_str()),
        });
        let is_inside = around.is_some_and(|owner| target.owners.contains(owner));
        let has_its_own = around.is_some_and(|owner| !is_inside && target.rivals.contains(owner));
        if !it.is_member() {
            let is_key = it.after().starts_with([':', '=']) || it.after().starts_with(" =");
            return match language {
                _ if file.import_at(it).is_some() || file.import_of(it.name).is_some() && !names_files(language) => {
                    let import = file.import_at(it).or(file.import_of(it.name))?;
                    target.owners.iter().any(|owner| import.path.contains(*owner)).then_some(High)
                }
                "Python" | "Go" | "Rust" | "PHP" | "JavaScript" | "TypeScript" => {
                    let is_in_body = file.structure.around(line).next().is_some_and(|it| it.kind == Kind::Class);
                    let is_decorator = it.before().ends_with('@');
                    let is_sibling = is_inside && language == "Python" && (is_in_body || is_decorator);
                    is_sibling.then_some(High).or((target.is_field && is_key && self.knows_owner).then_some(Low))
                }
                _ if has_its_own => None,
                _ if is_inside => Some(High),
                "Vue" | "Svelte" => file.wanted().next().map(|_| High),
                _ if target.is_open || it.name.starts_with(char::is_uppercase) && target.is_field => self.by_name(it),
                _ => (it.is_call() || matches!(language, "Ruby" | "Scala" | "")).then_some(Low),
            };
        }
        let Some(receiver) = it.receiver() else {
            return match receiver::made(it).map(|it| it.name) {
                Some(name) if target.owners.contains(name) => Some(High),
                Some(name) if target.rivals.contains(name) => None,
                _ => self.by_name(it),
            };
        };
        match receiver.name {
            name if target.owners.contains(name) => Some(High),
            _ if is_self(receiver) && is_inside => Some(High),
            _ if is_self(receiver) && has_its_own => None,
            _ if is_self(receiver) => self.by_name(it),
            "super" | "base" | "parent" if !receiver.is_member() => self.by_name(it),
            _ => self.through_value(it, receiver, line),
        }
    }

    /// As in `cart.pay`, where `cart` would have to be of its type.
    fn through_value(&mut self, it: Use<'a>, receiver: Use<'a>, line: u32) -> Option<Confidence> {
        let (file, target, language) = (self.file, self.target, self.file.language());
        if let Some(binding) = self.binding(receiver, line) {
            // As in `Arc<Cart>` and `Optional[Cart]`.
            let inner = binding.of_type.after().strip_prefix(['<', '[']).unwrap_or_default();
            let is_wrapped = inner.split(|it| !is_letter(it)).take(4).any(|it| target.owners.contains(it));
            match binding.of_type.name {
                name if target.owners.contains(name) => return Some(High),
                _ if binding.is_built_in() && !target.is_open => return None,
                name if target.bases.contains(name) || is_wrapped => return Some(Medium),
                _ if self.is_foreign(binding.of_type) && (binding.is_sure || language == "Go") => return None,
                name if binding.is_sure && target.rivals.contains(name) => return None,
                // Go's types take on the methods of their fields.
                _ if !binding.is_sure || target.is_open || language == "Go" => {}
                _ => return self.may_be_heir(binding.of_type.name).then(|| self.by_name(it)).flatten(),
            }
        } else if let Some(holder) = receiver.receiver().and_then(|it| self.binding(it, line))
            && holder.is_sure
            && language == "Go"
            && self.is_foreign(holder.of_type)
        {
            return None;
        }
        let is_package = language == "Go" && !receiver.is_member() && file.import_of(receiver.name).is_some();
        let is_module =
            it.joint() == Some("::") && matches!(language, "Rust" | "C" | "C++") && !is_capital(receiver.name);
        // In C# a property is written as a type is.
        let is_type = is_capital(receiver.name) && language != "Go" && !(language == "C#" && receiver.is_member());
        match receiver.name {
            _ if is_package || is_module && !target.is_open || self.is_foreign(receiver) => None,
            name if target.bases.contains(name) => Some(Medium),
            name if is_type && (target.rivals.contains(name) || !target.is_open && !self.may_be_heir(name)) => None,
            _ if is_type => Some(Low),
            name if target.owners.iter().take(MAX_SOUGHT_OWNERS).any(|owner| is_named_after(name, owner)) => {
                Some(Medium)
            }
            name if target.rivals.iter().take(MAX_SOUGHT_OWNERS).any(|it| name.eq_ignore_ascii_case(it)) => Some(Low),
            _ => self.by_name(it),
        }
    }

    /// Where nothing says whose member it is.
    fn by_name(&self, it: Use) -> Option<Confidence> {
        let Target { rivals, is_field, .. } = self.target;
        let fits =
            it.is_call() || *is_field || matches!(self.file.language(), "Python" | "Ruby" | "Scala" | "C#" | "Dart");
        if !fits && !rivals.is_empty() {
            return None;
        }
        Some(if fits && !EVERYDAY.contains(&it.name) && (self.knows_owner || self.is_rare(it)) { Medium } else { Low })
    }

    fn is_rare(&self, it: Use) -> bool {
        self.target.rivals.is_empty() && it.name.len() > MAX_COMMON_NAME_BYTES
    }

    fn in_terraform(&self, it: Use) -> Option<Confidence> {
        let receiver = it.receiver().map(|it| it.name);
        let is_own = receiver.is_some_and(|name| self.target.modules.contains(name));
        match receiver {
            Some(_) if self.target.is_beside(self.file.file) => is_own.then_some(High),
            // An output of a module, and an argument for one.
            Some(_) => (it.receiver()?.root().name == "module" && self.target.is_field).then_some(Medium),
            None => (self.target.modules.contains("var") && !self.target.is_beside(self.file.file)).then_some(Low),
        }
    }

    /// Whether it is a parameter, a local variable, a key or an argument's label. A variable lasts to its function's end.
    fn is_variable(&mut self, it: Use, line: u32) -> bool {
        let is_key = it.after().starts_with(": ") && it.before().ends_with(['{', ',']);
        if is_key && !self.target.is_field && matches!(self.file.language(), "Go" | "JavaScript" | "TypeScript") {
            return true;
        }
        if self.target.is_type || !it.name.starts_with(char::is_lowercase) || self.file.language() == "Shell" {
            return false;
        }
        let mut functions = self.file.structure.around(line).filter(|it| it.kind.is_callable()).peekable();
        let Some(function) = functions.peek() else { return false };
        let (before, after) = (it.before(), it.after());
        let follows_comma = before.ends_with(['(', ',']);
        let is_parameter = function.head.contains(&(it.byte as u32)) && follows_comma && !it.is_call();
        let is_declared = [" for", "\tfor", " as", " let", " mut", " var", "\tvar", " val", " const"]
            .iter()
            .any(|it| before.ends_with(it));
        let is_assigned =
            after.starts_with(" :=") || after.starts_with(" = ") && matches!(self.file.language(), "Python" | "Ruby");
        if is_parameter || (is_declared || is_assigned) && self.file.import_at(it).is_none() {
            self.shadowed.entry(function.name_byte).or_insert(line);
            return true;
        }
        let is_label =
            follows_comma && after.starts_with(['=', ':']) && !after.starts_with("==") && !after.starts_with("::");
        // In the other languages a variable hides no function from a call.
        let may_be_hidden =
            !it.is_call() || matches!(self.file.language(), "Python" | "JavaScript" | "TypeScript" | "Go" | "Rust");
        let hides = |function: &Definition| self.shadowed.get(&function.name_byte).is_some_and(|from| *from < line);
        is_label && !self.target.is_field || may_be_hidden && functions.any(hides)
    }

    /// The last one in the functions around the line, or else one that is a field or a global.
    fn binding(&mut self, variable: Use<'a>, line: u32) -> Option<Binding<'a>> {
        let file = self.file;
        let all = self.bindings.entry(variable.name).or_insert_with(|| receiver::bindings(file, variable.name));
        let function = file.structure.around(line).filter(|it| it.kind.is_callable()).last();
        let start = function.filter(|_| !variable.is_member()).map_or(usize::MAX, |it| it.head.start as usize);
        let local = all[..all.partition_point(|it| it.variable.byte < variable.byte)].last();
        let is_shared = |it: &&Binding| {
            let is_field = |field: &Definition| field.name_byte as usize == it.variable.byte;
            it.variable.receiver().is_some_and(is_self) || file.structure.all().any(is_field)
        };
        let is_script = function.is_none() && !variable.is_member();
        let local = local.filter(|it| (it.variable.byte >= start || is_script) && !it.variable.is_member());
        let is_own = variable.receiver().is_none_or(|it| is_self(it) || file.language() == "Go");
        local.or_else(|| all.iter().take(MAX_SOUGHT_OWNERS).find(is_shared).filter(|_| is_own)).copied()
    }

    /// Whether a type of which nothing else is known may have the member.
    fn may_be_heir(&self, name: &str) -> bool {
        let (file, target) = (self.file, self.target);
        let is_the_projects = || {
            let is_defined = file.structure.definitions.iter().any(|it| it.name == name);
            is_defined || file.import_of(name).is_some() || names_files(file.language())
        };
        !target.is_exact || target.has_heirs && is_the_projects()
    }

    /// Whether it comes from a package that has none of the definitions.
    fn is_foreign(&self, it: Use) -> bool {
        let (file, root) = (self.file, it.root().name);
        let import = file.import_of(root).filter(|_| !names_files(file.language()));
        let leads_elsewhere = |import| self.target.through(import, file, root).is_none();
        // A package of the same project may hand out values of the type.
        let is_outside = |path: &str| file.language() != "Go" || !self.target.shares_words_with(path);
        root == "std" || import.is_some_and(|import| leads_elsewhere(import) && is_outside(&import.path))
    }

    fn defined(&self) -> impl Iterator<Item = &'a (Definition, bool)> {
        self.file.defined.iter().take(MAX_DEFINITIONS)
    }
}

fn is_self(it: Use) -> bool {
    matches!(it.name, "self" | "this" | "cls" | "Self" | "static")
}

/// Whether its imports are of files, and bring no names.
fn names_files(language: &str) -> bool {
    matches!(language, "C" | "C++" | "Ruby" | "Shell" | "Protocol Buffer" | "C#")
}

/// As `cart` and `oldCart` are after `ShoppingCart`.
fn is_named_after(variable: &str, owner: &str) -> bool {
    let (variable, owner) = (variable.replace('_', "").to_lowercase(), owner.to_lowercase());
    variable.len() > 2 && (owner.contains(&variable) || variable.contains(&owner))
}
