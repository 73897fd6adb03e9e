//! What a definition gives its users, where that is not just its own name: traits, setters and embedded types.

use regex::regex;

use crate::syntax::{Definition, Kind};
use crate::text::terms;

/// How far in front of a definition its attributes, or the start of its `attr_reader`, are looked for.
const MAX_LEAD_BYTES: usize = 4000;

/// A name with its owners, and a signature.
pub type Offer = (String, String);

/// `text` ends with the definition.
pub fn offers(language: &str, definition: &Definition, (name, signature): Offer, text: &str) -> Vec<Offer> {
    let start = definition.head.start as usize;
    let before = text.get(text.floor_char_boundary(start.saturating_sub(MAX_LEAD_BYTES))..start).unwrap_or_default();
    let body = text.get(definition.head.end as usize..).unwrap_or_default();
    let and = |members: Vec<(&str, String)>| {
        let members = members.into_iter().map(|(member, signature)| (format!("{name}.{member}"), signature));
        [(name.clone(), signature.clone())].into_iter().chain(members).collect()
    };
    let method = |ending: &str| (format!("{name}{ending}"), format!("def {}{ending}", definition.name));
    // The same whether it is derived or written, and however the trait is imported.
    let plain_impl = |of: &str| format!("impl {of} for {}", definition.name);
    match (language, definition.kind) {
        ("Rust", Kind::Implementation) => {
            let is_plain = !signature.contains(['<', '&', '!']) && !signature.contains(" where ");
            let offer = |it| (format!("{name}.{it}"), if is_plain { plain_impl(it) } else { signature.clone() });
            Vec::from_iter(implemented(&signature).map(offer))
        }
        ("Rust", Kind::Type) => and(derived(before).iter().map(|it| (&**it, plain_impl(it))).collect()),
        ("C#", Kind::Method) if !signature.contains('(') => {
            let setters = regex!(r"[{};](?:\s|//.*\n|\[[^\[\]]*\])*(?:protected\s+)?(set|init)\s*(?:[;{]|=>)");
            let setters = setters.captures_iter(body);
            and(setters.map(|it| ("set", format!("{signature} {{ {}; }}", &it[1]))).collect())
        }
        ("Go", Kind::Type | Kind::Interface) => {
            let embedded = regex!(r"(?m)^\t(\*?(?:\w+\.)?([A-Z]\w*))[ \t]*(?://|`|\r?$)").captures_iter(body);
            and(embedded.map(|it| it.extract().1).map(|[written, own]| (own, written.into())).collect())
        }
        ("HCL", Kind::Constant) if signature.starts_with("variable") => {
            let need = if regex!(r"(?m)^\s*default\s*=").is_match(body) { "optional" } else { "required" };
            vec![(name, format!("{signature}: {}, {need}", terraform_type(body).unwrap_or("any".into())))]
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

/// On one line, however many it was written on.
fn terraform_type(body: &str) -> Option<String> {
    let (mut words, mut depth) = (Vec::new(), 0);
    for line in body[regex!(r"(?m)^\s*type\s*=").find(body)?.end()..].lines() {
        let code = line.split('#').next().unwrap_or_default();
        words.extend(code.split_whitespace());
        depth += code.matches('(').count() as isize - code.matches(')').count() as isize;
        if depth <= 0 {
            break;
        }
    }
    Some(words.join(" "))
}

/// By the attributes that end `before`. A comment among them may hold an example.
fn derived(before: &str) -> Vec<String> {
    let lines = before.rsplit('\n').map(|line| line.split("//").next().unwrap_or_default().trim());
    let mut lines = Vec::from_iter(lines.take_while(|line| !line.ends_with([';', '{', '}'])));
    lines.reverse();
    let attributes = lines.concat();
    let lists = regex!(r"\bderive\(([^)]*)").captures_iter(&attributes).filter_map(|found| found.get(1));
    let paths = lists.flat_map(|list| list.as_str().split(','));
    paths.filter_map(|path| Some(terms::words(path).last()?.1.into())).collect()
}
