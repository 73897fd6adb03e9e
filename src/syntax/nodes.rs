//! What a node defines, and under which name.

use std::ops::Range;

use tree_sitter::Node;

use super::definitions::{Found, Kind};
use super::grammar::{Grammar, Part};
use super::members;
use super::uses::{Use, is_letter};

/// How many declarators and qualifiers may stand around a name.
const MAX_STEPS: usize = 20;
const MAX_ATTRIBUTES: usize = 20;

/// What most closely encloses a node.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Place {
    #[default]
    Module,
    Type,
    /// A function or a value, whose variables are nobody else's concern.
    Function,
}

/// `kind` is what such a node usually defines.
pub fn definition(node: Node, kind: Kind, place: Place, grammar: &Grammar, text: &str) -> Option<Found> {
    match grammar.name {
        "Elixir" => return elixir(node, text),
        "HCL" => return terraform(node, text).filter(|_| place != Place::Function),
        // The walk adds all of `case a, b`, and `nest` drops the repeat of the first.
        "Swift" if node.kind() == "enum_entry" => return members::of(node, grammar, text).into_iter().next(),
        _ => {}
    }
    let refined = match kind {
        Kind::Constant => of_value(node, place, grammar, text)?,
        Kind::Field if place == Place::Function => return None,
        _ => of_declaration(node, kind, place, grammar)?,
    };
    let name = unquoted(name_of(node)?.byte_range(), text)?;
    let line_end = text.get(name.end..node.end_byte())?.find('\n').map_or(node.end_byte(), |at| name.end + at);
    let whole = if refined.is_callable() && grammar.name != "Ruby" { node.end_byte() } else { line_end };
    let head = node.start_byte()..body_of(node, refined).filter(|at| *at >= name.end).unwrap_or(whole);
    let receiver = receiver_of(node, grammar, Use::at(text, name.clone()));
    let is_declaration = kind == Kind::Field || refined == Kind::Field || node.kind() == "method_elem";
    let end = if grammar.name == "Scala" { end_of_code(node, grammar) } else { node.end_byte() };
    Some(Found { bytes: node.start_byte()..end, receiver, is_declaration, ..Found::new(name, refined, head) })
}

/// Scala's indented body takes in the comments and the space in front of the next definition.
fn end_of_code(mut node: Node, grammar: &Grammar) -> usize {
    let is_code = |it: &Node| !it.kind().ends_with("comment") && !it.byte_range().is_empty();
    while grammar.part(node) != Part::Prose
        && let Some(last) = node.children(&mut node.walk()).filter(is_code).last()
    {
        node = last;
    }
    node.end_byte()
}

/// The place of the children of a node that defines nothing.
pub fn place_in(node: Node, place: Place, grammar: &Grammar, text: &str) -> Place {
    match grammar.name {
        "HCL" if place == Place::Module && node.named_child(0).is_some_and(|it| source(it, text) == "locals") => {
            Place::Type
        }
        "HCL" => Place::Function,
        // The fields of a struct with no name belong to what is around it.
        _ if node.kind().ends_with("_specifier") && place != Place::Function => Place::Type,
        _ => place,
    }
}

/// What an assignment or a variable really is.
fn of_value(node: Node, place: Place, grammar: &Grammar, text: &str) -> Option<Kind> {
    let field = |name| node.child_by_field_name(name);
    let is_script = matches!(grammar.name, "JavaScript" | "TypeScript" | "Vue" | "Svelte");
    if place == Place::Function && !is_script {
        return None;
    }
    let mut value = field("value").or_else(|| field("right"));
    // `var proto = module.exports = function () {`
    if let Some(inner) = value.filter(|it| it.kind() == "assignment_expression") {
        value = inner.child_by_field_name("right");
    }
    let is_import = |value: Node| {
        let call = value.child_by_field_name("object").unwrap_or(value);
        ["require(\"", "require('"].iter().any(|opening| source(call, text).starts_with(opening))
    };
    let left = field("left").map(|left| left.kind());
    match value {
        Some(value) if is_script && grammar.part(value) == Part::Closure => Some(Kind::Function),
        Some(value) if value.kind() == "class" => Some(Kind::Class),
        Some(value) if is_import(value) => None,
        _ if place == Place::Function || matches!(node.kind(), "pair" | "assignment_expression") => None,
        _ if left.is_some_and(|left| !matches!(left, "identifier" | "constant")) => None,
        _ if child(node, &["computed_property", "getter"]).is_some() => Some(Kind::Function),
        _ if place == Place::Type && node.kind() != "const_item" && left != Some("constant") => Some(Kind::Field),
        _ => Some(Kind::Constant),
    }
}

/// What a node really defines, where its own kind does not settle it.
fn of_declaration(node: Node, kind: Kind, place: Place, grammar: &Grammar) -> Option<Kind> {
    let field = |name| node.child_by_field_name(name);
    let has_token = |token| node.children(&mut node.walk()).any(|it| it.kind() == token);
    match (grammar.name, node.kind()) {
        // `struct stat st;` only uses a type, and `#define GUARD` says nothing.
        (_, specifier) if specifier.ends_with("_specifier") => field("body").and(Some(kind)),
        (_, "preproc_def") => field("value").and(Some(kind)),
        // C has no functions in functions, but has loops that are macros.
        ("C" | "C++", "function_definition") if place == Place::Function && node.start_position().column > 0 => None,
        ("C" | "C++", "declaration" | "field_declaration") => {
            let inner = |it: &Node<'_>| it.kind() == "function_declarator";
            let function =
                std::iter::successors(field("declarator"), |it| declarator_in(*it)).take(MAX_STEPS).find(inner);
            match function.and_then(declarator_in).filter(|it| it.kind() != "parenthesized_declarator") {
                Some(_) => Some(Kind::Function),
                None => Some(if place == Place::Type { Kind::Field } else { Kind::Constant }),
            }
        }
        ("Go", "type_spec") if field("type")?.kind() == "interface_type" => Some(Kind::Interface),
        ("Kotlin", "class_declaration") if has_token("interface") => Some(Kind::Interface),
        ("Kotlin", "class_parameter") => (has_token("val") || has_token("var")).then_some(kind),
        ("Swift", "class_declaration") if has_token("extension") => Some(Kind::Implementation),
        ("Swift", "class_declaration") if has_token("struct") || has_token("enum") => Some(Kind::Type),
        _ => Some(kind),
    }
}

fn declarator_in(node: Node) -> Option<Node> {
    let unlabelled = || node.named_child(0).filter(|_| node.kind() == "reference_declarator");
    node.child_by_field_name("declarator").or_else(unlabelled)
}

/// Follows declarators and qualifiers down to the bare name.
pub fn name_of(mut node: Node) -> Option<Node> {
    const FIELDS: [&str; 9] =
        ["name", "declarator", "property", "left", "key", "signature", "operator", "bound_identifier", "pattern"];
    const NAMES: [&str; 9] = [
        "identifier",
        "simple_identifier",
        "type_identifier",
        "name",
        "variable_declaration",
        "message_name",
        "enum_name",
        "service_name",
        "rpc_name",
    ];
    for _ in 0..MAX_STEPS {
        let last_name = || node.children_by_field_name("name", &mut node.walk()).last();
        node = match node.kind() {
            _ if node.named_child_count() == 0 => return Some(node),
            "string" | "destructor_name" | "namespace_name" | "operator_name" => return Some(node),
            "operator_cast" => node.child(0)?,
            "deinit_declaration"
            | "subscript_declaration"
            | "secondary_constructor"
            | "indexer_declaration"
            | "conversion_operator_declaration" => node
                .children(&mut node.walk())
                .find(|it| matches!(it.kind(), "deinit" | "subscript" | "constructor" | "this" | "operator"))?,
            "impl_item" | "generic_type" | "reference_type" | "pointer_type" => {
                node.child_by_field_name("type").or(node.named_child(0))?
            }
            "user_type" => children(node).filter(|it| it.kind().ends_with("identifier")).last()?,
            kind if kind.ends_with("constructor_signature") => last_name()?,
            kind => match FIELDS.iter().find_map(|field| node.child_by_field_name(field)) {
                Some(inner) => inner,
                None if matches!(kind, "reference_declarator" | "parenthesized_declarator" | "setter" | "type") => {
                    node.named_child(0)?
                }
                None if kind.ends_with("pattern") || kind.ends_with("expression") => return None,
                None => children(node).find(|it| NAMES.contains(&it.kind()) || it.kind().ends_with("_signature"))?,
            },
        };
    }
    None
}

/// Where the signature ends.
fn body_of(node: Node, kind: Kind) -> Option<usize> {
    let holder = ["value", "right"].into_iter().find_map(|field| node.child_by_field_name(field));
    let is_value = node.kind() == "property_declaration" || node.kind() == "indexer_declaration";
    let holder = holder.filter(|_| (kind.is_callable() || kind == Kind::Class) && !is_value).unwrap_or(node);
    let is_body = |it: &Node| {
        it.kind().ends_with("_body")
            || matches!(
                it.kind(),
                "computed_property" | "accessor_list" | "getter" | "setter" | "arrow_expression_clause"
            )
    };
    let body = || holder.child_by_field_name("body").or_else(|| children(holder).find(is_body));
    let signature = holder.child_by_field_name("signature").unwrap_or(holder);
    Some(
        child(signature, &["field_initializer_list", "initializers", "constructor_initializer"])
            .or_else(body)?
            .start_byte(),
    )
}

fn receiver_of(node: Node, grammar: &Grammar, name: Use) -> Option<Range<usize>> {
    let written = match (grammar.name, node.kind()) {
        ("Go", "method_declaration") => {
            node.child_by_field_name("receiver")?.named_child(0)?.child_by_field_name("type")
        }
        ("Kotlin", _) if name.is_member() => child(node, &["user_type", "nullable_type"]),
        ("Dart", _) => None,
        _ => {
            let mut receiver = name.receiver()?;
            if receiver.name == "prototype" {
                receiver = receiver.receiver()?;
            }
            let is_owner = !matches!(receiver.name, "self" | "this" | "exports" | "module");
            return is_owner.then(|| receiver.byte..receiver.byte + receiver.name.len());
        }
    };
    let written = written.map(|it| if it.kind() == "nullable_type" { it.named_child(0).unwrap_or(it) } else { it });
    Some(name_of(written?)?.byte_range())
}

fn elixir(node: Node, text: &str) -> Option<Found> {
    let keyword = source(node.child_by_field_name("target")?, text);
    let kind = match keyword {
        "def" | "defp" | "defdelegate" | "defguard" | "defguardp" | "defn" | "defnp" | "callback" => Kind::Function,
        "defmacro" | "defmacrop" | "macrocallback" => Kind::Macro,
        "defmodule" => Kind::Module,
        "defprotocol" => Kind::Interface,
        "defimpl" => Kind::Implementation,
        "type" | "typep" | "opaque" => Kind::Type,
        _ => return None,
    };
    let is_attribute = text[..node.start_byte()].ends_with('@');
    if is_attribute == keyword.starts_with("def") {
        return None;
    }
    let head = child(node, &["arguments"])?.named_child(0)?;
    let mut named = head;
    while named.kind() == "binary_operator" {
        named = named.child_by_field_name("left")?;
    }
    let whole = named.child_by_field_name("target").unwrap_or(named).byte_range();
    let name = Use::at(text, whole.start + text[whole.clone()].rfind('.').map_or(0, |at| at + 1)..whole.end);
    // `def unquote(name)(conn)` has no name yet.
    if !name.name.trim_end_matches(['?', '!']).chars().all(is_letter) || name.name == "unquote" {
        return None;
    }
    let outer = if is_attribute { node.parent()? } else { node };
    let describes =
        |it: &Node| ["@doc", "@spec", "@impl", "@typedoc"].iter().any(|word| source(*it, text).starts_with(word));
    let above = std::iter::successors(outer.prev_named_sibling(), Node::prev_named_sibling).take(MAX_ATTRIBUTES);
    Some(Found {
        bytes: outer.byte_range(),
        lead: above.take_while(describes).last().unwrap_or(outer).start_byte(),
        receiver: name.receiver().map(|it| it.byte..it.byte + it.name.len()),
        ..Found::new(name.byte..whole.end, kind, outer.start_byte()..head.end_byte())
    })
}

/// A block goes by its last label, and its receiver is what its users write in front of that, as in `aws_vpc.main`.
fn terraform(node: Node, text: &str) -> Option<Found> {
    let first = node.named_child(0)?;
    if node.kind() == "attribute" {
        let line = source(node, text).lines().next()?;
        let head = node.start_byte()..node.start_byte() + line.len();
        let block = node.parent()?.parent().filter(|it| it.kind() == "block");
        let receiver = block.map(|locals| locals.start_byte()..locals.start_byte() + "local".len());
        return Some(Found {
            bytes: node.byte_range(),
            receiver,
            ..Found::new(first.byte_range(), Kind::Constant, head)
        });
    }
    let mut labels = children(node).filter(|it| it.kind() == "string_lit").collect::<Vec<_>>();
    let last = labels.pop()?;
    let keyword = first.byte_range();
    let (kind, receiver) = match source(first, text) {
        "variable" => (Kind::Constant, Some(keyword.start..keyword.start + "var".len())),
        "output" => (Kind::Constant, None),
        _ => (Kind::Resource, labels.pop().map_or(Some(keyword), |label| unquoted(label.byte_range(), text))),
    };
    let found = Found::new(unquoted(last.byte_range(), text)?, kind, node.start_byte()..last.end_byte());
    Some(Found { bytes: node.byte_range(), receiver, ..found })
}

fn unquoted(bytes: Range<usize>, text: &str) -> Option<Range<usize>> {
    let rest = text.get(bytes.clone())?.trim_start_matches(['"', '\'', '`', ':']);
    let start = bytes.end - rest.len();
    Some(start..start + rest.trim_end_matches(['"', '\'', '`']).len())
}

pub fn source<'a>(node: Node, text: &'a str) -> &'a str {
    text.get(node.byte_range()).unwrap_or_default()
}

pub fn children(node: Node) -> impl Iterator<Item = Node> {
    node.named_children(&mut node.walk()).collect::<Vec<_>>().into_iter()
}

pub fn child<'a>(node: Node<'a>, kinds: &[&str]) -> Option<Node<'a>> {
    node.named_children(&mut node.walk()).find(|child| kinds.contains(&child.kind()))
}
