//! Uses of what is reached through a value or a type: a method or a field.

use super::{Judge, MAX_SOUGHT_OWNERS, is_self, names_files};
use crate::syntax::navigate::receiver::{self, is_capital};
use crate::syntax::navigate::target::Confidence::{self, High, Low, Medium};
use crate::syntax::navigate::target::Target;
use crate::syntax::uses::{self, Use, is_letter};
use crate::syntax::{Import, Kind};

/// Of what follows the name of a class.
const MAX_HEADING_WORDS: usize = 100;

/// The members of every language's own maps, lists and strings.
const EVERYDAY: [&str; 14] =
    ["get", "set", "add", "put", "pop", "push", "append", "insert", "remove", "update", "len", "size", "map", "join"];

impl<'a> Judge<'a> {
    /// For a method or a field.
    pub(super) fn as_member(&mut self, it: Use<'a>, line: u32) -> Option<Confidence> {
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
                // As in `new Cart { Count = 1 }`, which any class may write.
                "C#" if is_key && !is_inside && it.before().ends_with(['{', ',']) => self.by_name(it),
                _ if has_its_own => None,
                _ if is_inside => Some(High),
                "Vue" | "Svelte" => file.wanted().next().map(|_| High),
                _ if target.is_open || it.name.starts_with(char::is_uppercase) && target.is_field => self.by_name(it),
                _ => (self.is_called(it) || matches!(language, "Ruby" | "Scala" | "")).then_some(Low),
            };
        }
        let Some(receiver) = it.receiver() else {
            return match receiver::made(it).map(|it| file.unaliased(it)) {
                _ if it.before().ends_with("super().") => self.inherited(it, line),
                _ if it.before().trim_end_matches('.').ends_with(['"', '\'']) && !target.is_open => None,
                Some(name) if target.owners.contains(name) => Some(High),
                Some(name) if target.rivals.contains(name) => None,
                _ => self.by_name(it),
            };
        };
        match file.unaliased(receiver) {
            name if target.owners.contains(name) => Some(High),
            _ if is_self(receiver) && is_inside => Some(High),
            _ if is_self(receiver) && has_its_own => None,
            // A base may call what only its heirs define.
            _ if is_self(receiver) && around.is_some_and(|owner| target.above.contains(owner)) => self.by_name(it),
            _ if is_self(receiver) => self.inherited(it, line),
            "super" if !receiver.is_member() => self.inherited(it, line),
            "base" | "parent" if !receiver.is_member() => self.by_name(it),
            _ => self.through_value(it, receiver, line),
        }
    }

    /// As in `super.pay`, where a base of the enclosing class would have to have it.
    fn inherited(&self, it: Use, line: u32) -> Option<Confidence> {
        let (file, target) = (self.file, self.target);
        let class = file.structure.around(line).find(|it| it.kind.is_type()).filter(|it| it.kind == Kind::Class);
        let heading = class.map_or(0..0, |it| it.name_byte as usize + it.name.len()..it.head.end as usize);
        let words = uses::all(file.file.text, heading).take(MAX_HEADING_WORDS);
        let bases = Vec::from_iter(words.filter(|it| it.name.trim_start_matches('_').starts_with(char::is_uppercase)));
        let may_have_it = |base: &Use<'a>| {
            let name = file.unaliased(*base);
            let has_its_own = target.rivals.contains(name) || target.bases.contains(name);
            target.owners.contains(name) || !has_its_own && !self.is_foreign(*base) && self.may_be_heir(base.name)
        };
        (bases.is_empty() || target.is_open || bases.iter().any(may_have_it)).then(|| self.by_name(it)).flatten()
    }

    /// As in `cart.pay`, where `cart` would have to be of its type.
    fn through_value(&mut self, it: Use<'a>, receiver: Use<'a>, line: u32) -> Option<Confidence> {
        let (file, target, language) = (self.file, self.target, self.file.language());
        let binding = self.binding(receiver, line);
        if let Some(binding) = binding {
            // As in `Arc<Cart>` and `Optional[Cart]`.
            let inner = binding.of_type.after().strip_prefix(['<', '[']).unwrap_or_default();
            let is_wrapped = inner.split(|it| !is_letter(it)).take(4).any(|it| target.owners.contains(it));
            let made = binding.of_type.name.strip_prefix("New").filter(|_| language == "Go");
            match file.unaliased(binding.of_type) {
                name if target.owners.contains(name) => return Some(High),
                _ if made.is_some_and(|name| target.owners.contains(name)) => return Some(Medium),
                _ if made == Some("") && self.is_from_its_package(binding.of_type) => return Some(Medium),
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
        let import = file.import_of(receiver.name).filter(|_| !receiver.is_member() && binding.is_none());
        // Python's `import` brings only modules, and its `from` anything.
        let is_whole = |import: &Import| file.file.text[import.bytes.start as usize..].starts_with("import ");
        let is_package = import.is_some_and(|import| language == "Go" || language == "Python" && is_whole(import));
        let is_module =
            it.joint() == Some("::") && matches!(language, "Rust" | "C" | "C++") && !is_capital(receiver.name);
        // In C# a property is written as a type is.
        let is_type = is_capital(receiver.name) && language != "Go" && !(language == "C#" && receiver.is_member());
        match receiver.name {
            _ if is_package || is_module && !target.is_open || self.is_foreign(receiver) => None,
            name if target.bases.contains(name) => Some(Medium),
            name if is_type && target.rivals.contains(name) => None,
            // A constant of the type, as in `Unit.GRAM.convert`, or one that the project hands around.
            _ if receiver.receiver().is_some_and(|it| target.owners.contains(it.name)) => Some(Medium),
            name if is_type && import.is_some() && !name.contains(char::is_lowercase) => self.by_name(it),
            name if is_type && !target.is_open && !self.may_be_heir(name) => None,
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
        let Target { rivals, bases, is_field, is_defined, is_shared, .. } = self.target;
        // A class in a function, such as a test's stub, is unknown to other files.
        let is_out_of_reach = *is_defined && !is_shared && self.file.wanted().next().is_none();
        let fits = self.is_called(it)
            || *is_field
            || matches!(self.file.language(), "Python" | "Ruby" | "Scala" | "C#" | "Dart");
        if !fits && !rivals.is_empty() || is_out_of_reach && rivals.len() + bases.len() > 0 {
            return None;
        }
        Some(if fits && !EVERYDAY.contains(&it.name) && (self.knows_owner || self.is_rare(it)) { Medium } else { Low })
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

    /// As the `New` of Go's `store.New()` is, if `store` has a definition.
    fn is_from_its_package(&self, it: Use) -> bool {
        let import = it.receiver().and_then(|package| self.file.import_of(package.name));
        import.is_some_and(|import| self.target.through(import, self.file, it.name).is_some())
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
}

/// As `cart` and `oldCart` are after `ShoppingCart`.
fn is_named_after(variable: &str, owner: &str) -> bool {
    let (variable, owner) = (variable.replace('_', "").to_lowercase(), owner.to_lowercase());
    variable.len() > 2 && (owner.contains(&variable) || variable.contains(&owner))
}
