//! What a definition gives its users, where that is not just its own name: traits, protocols and Ruby's setters.

use regex::regex;

use crate::syntax::{Definition, Kind};
use crate::text::terms;

/// How far in front of a definition its attributes, or the start of its `attr_reader`, are looked for.
const MAX_LEAD_BYTES: usize = 20_000;

/// A name with its owners, and a signature.
pub type Offer = (String, String);

pub fn offers(language: &str, definition: &Definition, (name, signature): Offer, text: &str) -> Vec<Offer> {
    let start = definition.head.start as usize;
    let before = text.get(text.floor_char_boundary(start.saturating_sub(MAX_LEAD_BYTES))..start).unwrap_or_default();
    let method = |ending: &str| (format!("{name}{ending}"), format!("def {}{ending}", definition.name));
    match (language, definition.kind) {
        ("Rust", Kind::Implementation) => {
            Vec::from_iter(implemented(&signature).map(|it| (format!("{name}.{it}"), signature.clone())))
        }
        ("Rust", Kind::Type) => {
            let traits = derived(before).into_iter().map(|it| (format!("{name}.{it}"), format!("#[derive({it})]")));
            [(name.clone(), signature)].into_iter().chain(traits).collect()
        }
        ("Swift", Kind::Implementation) => {
            protocols(&signature).map(|it| (format!("{name}.{it}"), format!("extension {name}: {it}"))).collect()
        }
        ("Ruby", Kind::Field) if signature.starts_with(':') => {
            match regex!(r"\battr_(reader|writer|accessor)\b").find_iter(before).last().map(|it| it.as_str()) {
                Some("attr_accessor") => vec![method(""), method("=")],
                Some("attr_writer") => vec![method("=")],
                _ => vec![method("")],
            }
        }
        ("Ruby", Kind::Method) if signature.starts_with(&method("=").1) => vec![method("=")],
        _ => vec![(name, signature)],
    }
}

/// The `From` of `impl<T> convert::From<T> for Cart`. One that seals a trait is nobody else's concern.
pub fn implemented(signature: &str) -> Option<&str> {
    let (mut depth, mut last) = (0, None);
    for part in regex!(r"->|[<>(){}]|\w+").find_iter(signature).map(|it| it.as_str()) {
        match part {
            "<" | "(" | "{" => depth += 1,
            ">" | ")" | "}" => depth -= 1,
            _ if depth != 0 => {}
            "where" | "dyn" | "Sealed" => return None,
            "for" => return last,
            word => last = Some(word),
        }
    }
    None
}

/// The `Equatable` and `Sendable` of `extension Cart: Equatable, @unchecked Sendable where Item: Hashable`.
pub fn protocols(signature: &str) -> impl Iterator<Item = &str> {
    let list = signature.split(" where ").next().and_then(|it| it.split_once(':')).map_or("", |(_, list)| list);
    list.split(',').filter_map(|it| Some(terms::words(it).last()?.1))
}

/// By the attributes that end `before`. A comment among them may hold an example.
fn derived(before: &str) -> Vec<String> {
    let lines = before.rsplit('\n').map(str::trim).filter(|line| !line.starts_with("//"));
    let mut lines = Vec::from_iter(lines.take_while(|line| !regex!(r"[;{}]\s*(//.*)?$").is_match(line)));
    lines.reverse();
    let attributes = lines.concat();
    let lists = regex!(r"\bderive\(([^)]*)").captures_iter(&attributes).filter_map(|found| found.get(1));
    let paths = lists.flat_map(|list| list.as_str().split(','));
    paths.filter_map(|path| Some(terms::words(path).last()?.1.into())).collect()
}
