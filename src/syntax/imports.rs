//! What a file imports.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use tree_sitter::Node;

use super::grammar::Grammar;
use super::nodes::{child, children, source};
use super::uses::is_letter;

/// Rust's `use` lists nest, and are followed this far.
const MAX_NESTING: usize = 16;
const MAX_PATH_BYTES: usize = 200;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Import {
    /// As its language spells it: `flask.helpers.url_for`, `../cart`, `std::io::Read` or `net/http`.
    pub path: String,
    /// What the file calls the things that it brings, where that is not the path's last word. `*` stands for all.
    names: Vec<String>,
    /// Of the statement.
    pub bytes: Range<u32>,
}

impl Import {
    /// The names that it brings into the file.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let last = || self.path.rsplit(['.', ':', '/', '\\']).find(|word| !is_version(word));
        self.names.iter().map(String::as_str).chain(self.names.is_empty().then(last).flatten())
    }
}

/// Go's paths may end in one, as `gopkg.in/yaml.v3` does.
fn is_version(word: &str) -> bool {
    word.strip_prefix('v').is_some_and(|number| number.parse::<u8>().is_ok())
}

/// Those of a statement that does nothing else.
pub fn declared(node: Node, grammar: &Grammar, text: &str) -> Vec<Import> {
    let mut statement = Statement { node, text, found: Vec::new() };
    statement.declared(grammar.name);
    statement.found
}

/// Those of a call, such as `require("cart")` or `source cart.sh`.
pub fn called(node: Node, grammar: &Grammar, text: &str) -> Vec<Import> {
    const WORDS: [&str; 6] = ["require", "import", "alias ", "use ", "source ", ". "];
    let mut statement = Statement { node, text, found: Vec::new() };
    if text.get(node.start_byte()..).is_some_and(|rest| WORDS.iter().any(|word| rest.starts_with(word))) {
        statement.called(grammar.name);
    }
    statement.found
}

pub fn exported(node: Node, text: &str) -> Vec<Import> {
    let mut statement = Statement { node, text, found: Vec::new() };
    if text.get(node.start_byte()..).is_some_and(|rest| rest.starts_with("export"))
        && let Some(module) = node.child_by_field_name("source")
    {
        statement.add("", module, child(node, &["export_clause"]));
    }
    statement.found
}

struct Statement<'a> {
    node: Node<'a>,
    text: &'a str,
    found: Vec<Import>,
}

impl<'a> Statement<'a> {
    fn declared(&mut self, language: &str) -> Option<()> {
        let (node, text) = (self.node, self.text);
        let field = |name| node.child_by_field_name(name);
        match (language, node.kind()) {
            ("Python", kind) => {
                let module = field("module_name").map_or("", |module| source(module, text));
                let module = if kind == "future_import_statement" { "__future__" } else { module };
                let prefix =
                    if module.is_empty() || module.ends_with('.') { module.into() } else { format!("{module}.") };
                let mut cursor = node.walk();
                for name in node.children_by_field_name("name", &mut cursor).chain(child(node, &["wildcard_import"])) {
                    // `import os.path` brings `os`.
                    let own = name.child_by_field_name("alias").or(name.named_child(0).filter(|_| module.is_empty()));
                    self.add(&prefix, name.child_by_field_name("name").unwrap_or(name), own);
                }
            }
            (_, "import_statement") => {
                let module = field("source").or_else(|| node.named_child(0)?.child_by_field_name("source"))?;
                self.add("", module, child(node, &["import_clause", "import_require_clause"]));
            }
            // PHP's traits are used by a node of the same name, which has no such field.
            (_, "use_declaration") => self.add_use_tree("", field("argument")?, 0),
            (_, "extern_crate_declaration") => self.add("", field("name")?, field("alias")),
            (_, "import_spec" | "preproc_include") | ("Protocol Buffer", _) => {
                self.add("", field("path")?, field("name"))
            }
            ("Java" | "Kotlin" | "Swift", _) => {
                let path = child(node, &["scoped_identifier", "qualified_identifier", "identifier"])?;
                let all = if source(node, text).trim_end_matches([';', '\n']).ends_with('*') { ".*" } else { "" };
                self.push(format!("{}{all}", source(path, text)), path.next_named_sibling().filter(|_| all.is_empty()));
            }
            ("Scala", _) => {
                let parts = children(node).filter(|it| it.kind() == "identifier").map(|it| source(it, text));
                let path = parts.collect::<Vec<_>>().join(".");
                let last = children(node).last().filter(|it| it.kind() != "identifier");
                let is_all = last.is_some_and(|it| it.kind() == "namespace_wildcard");
                self.push(if is_all { path + ".*" } else { path }, last.filter(|_| !is_all));
            }
            ("Dart", _) => {
                let holder = child(node, &["import_specification"]).unwrap_or(node);
                self.add("", holder.child_by_field_name("uri")?, holder.child_by_field_name("alias"));
            }
            (_, "using_directive") => self.add("", children(node).last()?, field("name")),
            (_, "namespace_use_declaration") => {
                let prefix =
                    child(node, &["namespace_name"]).map_or(String::new(), |it| format!("{}\\", source(it, text)));
                for clause in children(field("body").unwrap_or(node)).filter(|it| it.kind() == "namespace_use_clause") {
                    self.add(&prefix, clause.named_child(0)?, clause.child_by_field_name("alias"));
                }
            }
            ("PHP", _) => self.add("", node.named_child(0)?, None),
            _ => {}
        }
        Some(())
    }

    fn called(&mut self, language: &str) -> Option<()> {
        let (node, text) = (self.node, self.text);
        let field = |name| node.child_by_field_name(name);
        match (language, source(node.named_child(0)?, text)) {
            ("Shell", "source" | ".") => self.add("", field("argument")?, None),
            ("HCL", "source") => self.add("", node.named_child(1)?, None),
            ("Elixir", "alias" | "import" | "require" | "use") => {
                let arguments = child(node, &["arguments"])?;
                let module = arguments.named_child(0)?;
                let own = arguments.named_child(1).filter(|it| source(*it, text).starts_with("as:"));
                match module.child_by_field_name("left").zip(module.child_by_field_name("right")) {
                    Some((left, list)) if list.kind() == "tuple" => {
                        let prefix = format!("{}.", source(left, text));
                        children(list).for_each(|it| self.add(&prefix, it, None));
                    }
                    _ => self.add("", module, own.and_then(|it| it.named_child(0)?.child_by_field_name("value"))),
                }
            }
            (_, "require" | "require_relative" | "import") => {
                let module = field("arguments")?.named_child(0).filter(|first| first.kind() == "string")?;
                // `const { pay } = require("./cart")`, or `require("./cart").pay`.
                let mut around = std::iter::successors(node.parent(), Node::parent).take(2);
                let variable = around.find(|it| it.kind() == "variable_declarator");
                self.node = variable.unwrap_or(node);
                self.add("", module, variable.and_then(|it| it.child_by_field_name("name")));
            }
            _ => {}
        }
        Some(())
    }

    fn add_use_tree(&mut self, prefix: &str, node: Node, depth: usize) {
        let field = |name| node.child_by_field_name(name);
        match node.kind() {
            _ if depth == MAX_NESTING || prefix.len() > MAX_PATH_BYTES || node.is_extra() => {}
            "use_list" => children(node).for_each(|item| self.add_use_tree(prefix, item, depth + 1)),
            "scoped_use_list" => {
                let prefix = format!("{prefix}{}::", field("path").map_or("", |path| source(path, self.text)));
                field("list").into_iter().for_each(|list| self.add_use_tree(&prefix, list, depth));
            }
            _ => match field("path").filter(|_| node.kind() == "use_as_clause").unwrap_or(node) {
                path if path.kind() == "self" => self.push(prefix.trim_end_matches(':').into(), field("alias")),
                path => self.add(prefix, path, field("alias")),
            },
        }
    }

    fn add(&mut self, prefix: &str, path: Node, names: Option<Node>) {
        let path = source(path, self.text).trim().trim_matches(['"', '\'', '`', '(', ')']);
        let path = path.strip_prefix('<').and_then(|header| header.strip_suffix('>')).unwrap_or(path);
        if prefix.len() <= MAX_PATH_BYTES {
            self.push(format!("{prefix}{path}"), names);
        }
    }

    /// `names` is one name, or a list of them such as `cart, { pay as settle }`.
    fn push(&mut self, path: String, names: Option<Node>) {
        let listed = names.map_or("", |names| source(names, self.text));
        let last_word = |item: &'a str| {
            item.split(" = ").next()?.split(|it| !is_letter(it) && it != '$').rfind(|it| !it.is_empty())
        };
        let names = if listed == "." { vec!["*"] } else { listed.split(',').filter_map(last_word).collect() };
        if (1..=MAX_PATH_BYTES).contains(&path.len()) {
            let bytes = self.node.start_byte() as u32..self.node.end_byte() as u32;
            self.found.push(Import { path, names: names.into_iter().map(String::from).collect(), bytes });
        }
    }
}
