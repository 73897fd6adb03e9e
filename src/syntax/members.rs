//! What is declared with no node of its own, such as the `B` of Go's `A, B int` and what Ruby's `attr_reader :a` makes.

use tree_sitter::Node;

use super::definitions::{Found, Kind};
use super::grammar::Grammar;
use super::nodes::{children, name_of, source};

pub fn of(node: Node, grammar: &Grammar, text: &str) -> Vec<Found> {
    let field = |name| node.child_by_field_name(name);
    let inside = |name, kind| field(name).into_iter().flat_map(children).filter(move |it| it.kind() == kind);
    let found = |name, kind, head| Found { is_declaration: true, ..Found::new(name, kind, head) };
    let named = |it: Node, kind| Some(found(name_of(it)?.byte_range(), kind, it.byte_range()));
    let fields = |nodes: &mut dyn Iterator<Item = Node>| nodes.filter_map(|it| named(it, Kind::Field)).collect();
    let is_named = |name| field("name").is_some_and(|it| source(it, text) == name);
    match (grammar.name, node.kind()) {
        ("TypeScript" | "Vue" | "Svelte", "enum_declaration") => fields(&mut inside("body", "property_identifier")),
        ("TypeScript", "method_definition") if is_named("constructor") => {
            let is_kept =
                |it: &Node| it.child(0).is_some_and(|it| matches!(it.kind(), "accessibility_modifier" | "readonly"));
            fields(&mut field("parameters").into_iter().flat_map(children).filter(is_kept))
        }
        ("TypeScript" | "JavaScript", "export_statement") => {
            let patterns = inside("declaration", "variable_declarator").filter_map(|it| it.child_by_field_name("name"));
            let parts = patterns.filter(|it| it.kind().ends_with("_pattern")).flat_map(children);
            let names = parts.map(|it| it.child_by_field_name("value").unwrap_or(it));
            names.filter(|it| it.kind().contains("identifier")).filter_map(|it| named(it, Kind::Constant)).collect()
        }
        ("PHP", "method_declaration") => fields(&mut inside("parameters", "property_promotion_parameter")),
        ("Java" | "C#", "record_declaration") => {
            let lists = children(node).filter(|it| matches!(it.kind(), "formal_parameters" | "parameter_list"));
            fields(&mut lists.flat_map(children).filter(|it| it.kind().ends_with("parameter")))
        }
        ("Go", part @ ("field_declaration" | "const_spec" | "var_spec")) => {
            let kind = if part == "field_declaration" { Kind::Field } else { Kind::Constant };
            let end = field("type").map(|it| it.end_byte());
            let names =
                Vec::from_iter(node.children_by_field_name("name", &mut node.walk()).filter(Node::is_named).skip(1));
            names.iter().map(|it| found(it.byte_range(), kind, it.start_byte()..end.unwrap_or(it.end_byte()))).collect()
        }
        ("Swift", "enum_entry") => {
            let end = |name: Node| {
                name.next_named_sibling().filter(|it| it.kind() == "enum_type_parameters").unwrap_or(name).end_byte()
            };
            let names = children(node).filter(|it| it.kind() == "simple_identifier");
            names.map(|it| found(it.byte_range(), Kind::Field, it.start_byte()..end(it))).collect()
        }
        ("Ruby", "call") if field("method").is_some_and(|it| source(it, text).starts_with("attr_")) => {
            let symbols = inside("arguments", "simple_symbol");
            symbols.map(|it| found(it.start_byte() + 1..it.end_byte(), Kind::Field, it.byte_range())).collect()
        }
        _ => Vec::new(),
    }
}
