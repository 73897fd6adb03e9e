//! The type of a variable, where the file says it.

use super::file::Opened;
use crate::syntax::uses::{Use, is_letter};

const BUILT_IN: [&str; 7] = ["dict", "list", "set", "str", "bytes", "tuple", "string"];

/// Where a variable is given its type.
#[derive(Clone, Copy)]
pub struct Binding<'a> {
    pub variable: Use<'a>,
    pub of_type: Use<'a>,
    /// False for `cart = Shop.open()`, which may give anything.
    pub is_sure: bool,
}

impl Binding<'_> {
    /// Whether it is a literal, or of a type that the language itself has.
    pub fn is_built_in(&self) -> bool {
        !self.of_type.name.starts_with(is_letter) || BUILT_IN.contains(&self.of_type.name)
    }
}

/// Every binding of a name in the file, in order.
pub fn bindings<'a>(file: &Opened<'a>, name: &str) -> Vec<Binding<'a>> {
    let places = file.file.words(name).into_iter().filter(|it| file.structure.is_code(it.byte));
    places.filter_map(|it| in_front(file, it).or_else(|| behind(file, it))).collect()
}

/// The type that is made in front of a member, as in `Cart(1).pay` and `(&Cart{}).pay`.
pub fn made(member: Use) -> Option<Use> {
    let mut front = member.before().strip_suffix(member.joint()?)?;
    if front.ends_with("})") {
        front = &front[..front.len() - 1];
    }
    let mut depth = 0;
    let opening = front.bytes().rposition(|byte| {
        depth += i32::from(b")}".contains(&byte)) - i32::from(b"({".contains(&byte));
        depth <= 0
    });
    member.word_ending(front.get(..opening?)?).filter(|it| is_capital(it.name))
}

/// `Cart cart`, `const Cart& cart` and `List<Item> items`.
fn in_front<'a>(file: &Opened<'a>, variable: Use<'a>) -> Option<Binding<'a>> {
    let is_declared = variable.after().trim_start().starts_with(['=', ';', ',', ')', ':', '(', '{']);
    let has_types_first = matches!(file.language(), "Java" | "C#" | "C" | "C++" | "Dart" | "PHP" | "Groovy");
    let mut front = variable.before().trim_end_matches(['*', '&', '?', ' ', '$']);
    if front.ends_with('>') && !front.ends_with("->") {
        front = &front[..front.rfind('<')?];
    }
    let of_type = variable.word_ending(front).filter(|it| is_declared && has_types_first && is_capital(it.name))?;
    Some(Binding { variable, of_type, is_sure: true })
}

/// `cart: Cart`, `cart = new shop.Cart(`, `cart := &Cart{` and Go's `cart *Cart`.
fn behind<'a>(file: &Opened<'a>, variable: Use<'a>) -> Option<Binding<'a>> {
    let after = variable.after();
    let is_go = file.language() == "Go";
    // Python's `**options` is a dict.
    let stars = variable.before().strip_suffix("**").filter(|front| front.trim_end().ends_with(['(', ',']));
    if let Some(front) = stars.filter(|_| file.language() == "Python") {
        return Some(Binding { variable, of_type: variable.word(&variable.before()[front.len()..]), is_sure: true });
    }
    if !(after.trim_start_matches([' ', '?']).starts_with([':', '=']) || is_go && after.starts_with(' ')) {
        return None;
    }
    let (sign, rest) = after.split_at(after.find(|it| !" ?:=".contains(it))?);
    let is_literal = rest.starts_with(['[', '"', '\'']) || rest.starts_with('{') && file.language() == "Python";
    if sign.trim() == "=" && is_literal || rest.starts_with("{}") {
        return Some(Binding { variable, of_type: variable.word(&rest[..1]), is_sure: true });
    }
    let rest = ["new ", "await ", "&", "mut ", "*", "\""].iter().fold(rest, |rest, word| rest.trim_start_matches(word));
    let path = &rest[..rest.find(|it| !is_letter(it) && it != '.' && it != ':').unwrap_or(rest.len())];
    let mut names = path.split(['.', ':']).filter(|name| !name.is_empty());
    // Go's own types may be in lower case, and so are Python's containers.
    let is_whole = |name: &&str| is_go && *name == path || !sign.contains('=') && BUILT_IN.contains(name);
    let is_type = |name: &&str| is_capital(name) || is_go && name.starts_with(char::is_uppercase);
    let name = names.clone().find(is_type).or(names.next().filter(is_whole)).filter(|name| *name != "Any")?;
    let of_type = variable.word(name);
    let is_made = ["(", "{", " {", "<", ".new", "::new"].iter().any(|opening| of_type.after().starts_with(opening));
    let is_value = sign.contains('=');
    let other = of_type.after().trim_start_matches(' ').strip_prefix('|').map(str::trim_start);
    let is_union = other.is_some_and(|other| !["None", "null", "undefined"].iter().any(|none| other.starts_with(none)));
    let is_sure = !is_value && !is_union || is_made && (!is_go || of_type.after().starts_with('{'));
    (!sign.contains("==") && !sign.contains("::")).then_some(Binding { variable, of_type, is_sure })
}

/// As the name of a type is written, and not that of a constant.
pub fn is_capital(name: &str) -> bool {
    name.starts_with(char::is_uppercase) && !name.contains('_') && name.len() > 1
}
