//! The one walk over a syntax tree.

use std::ops::Range;

use tree_sitter::{Node, Tree};

use super::definitions::{Found, Kind};
use super::grammar::{Grammar, Part};
use super::imports::{self, Import};
use super::members;
use super::nodes::{self, Place};

/// Deeper nodes are expressions, not definitions or imports. Finding a node's parent costs its depth.
const MAX_DEPTH: usize = 40;
/// Each of a declaration's variables has all before it in its signature.
const MAX_SHARED_BYTES: usize = 2000;

#[derive(Default)]
pub struct Seen {
    pub found: Vec<Found>,
    pub imports: Vec<Import>,
    /// Where comments and strings start and end, and the code inside them, in no order.
    pub edges: Vec<u32>,
    /// What may hold definitions that the grammar did not see: errors, and the calls of Rust's macros.
    pub unread: Vec<Range<usize>>,
}

/// What a node's children have in common.
#[derive(Clone, Copy, Default)]
struct Scope {
    place: Place,
    in_prose: bool,
    /// Where the wrapper around them starts, until one of them has taken it.
    wrapper: Option<usize>,
}

pub fn read(tree: &Tree, grammar: &Grammar, text: &str) -> Seen {
    let mut walk = Walk { grammar, text, seen: Seen::default() };
    let (mut cursor, mut scope, mut outer) = (tree.walk(), Scope::default(), Vec::new());
    loop {
        let inner = walk.visit(cursor.node(), &mut scope, outer.len());
        if let Some(inner) = inner.filter(|_| cursor.goto_first_child()) {
            outer.push(std::mem::replace(&mut scope, inner));
            continue;
        }
        while !cursor.goto_next_sibling() {
            let Some(parent) = outer.pop() else { return walk.seen };
            cursor.goto_parent();
            scope = parent;
        }
    }
}

struct Walk<'a> {
    grammar: &'a Grammar,
    text: &'a str,
    seen: Seen,
}

impl Walk<'_> {
    /// The scope of the node's children, unless they have nothing to tell.
    fn visit(&mut self, node: Node, scope: &mut Scope, depth: usize) -> Option<Scope> {
        let mut inner = Scope { wrapper: None, ..*scope };
        let part = self.grammar.part(node);
        match (part, scope.in_prose) {
            (Part::Token, _) => return None,
            (Part::Prose, false) | (Part::Interpolation, true) => {
                self.seen.edges.extend([node.start_byte() as u32, node.end_byte() as u32]);
                inner.in_prose = !scope.in_prose;
            }
            _ if scope.in_prose || depth >= MAX_DEPTH => {}
            (Part::Wrapper, _) => {
                // `export { pay } from "./cart"` is an import too.
                self.seen.imports.extend(imports::exported(node, self.text));
                self.seen.found.extend(members::of(node, self.grammar, self.text));
                inner.wrapper = scope.wrapper.take().or(Some(node.start_byte()));
            }
            (Part::Closure, _) => inner.place = Place::Function,
            (Part::Import, _) => self.seen.imports.extend(imports::declared(node, self.grammar, self.text)),
            (Part::Call, _) => {
                self.seen.imports.extend(imports::called(node, self.grammar, self.text));
                if scope.place != Place::Function {
                    self.seen.found.extend(members::of(node, self.grammar, self.text));
                }
            }
            (Part::Unread, _) if scope.place != Place::Function => {
                let is_known = self.seen.unread.last().is_some_and(|last| last.end >= node.end_byte());
                self.seen.unread.extend((!is_known).then(|| node.byte_range()));
            }
            (Part::Defines(kind), _) => self.define(node, kind, scope, &mut inner),
            _ => {}
        }
        (node.named_child_count() > 0 && self.may_hold_more(node, part)).then_some(inner)
    }

    /// Most nodes lie in short expressions and plain strings, and a look at their text is far quicker than a walk.
    fn may_hold_more(&self, node: Node, part: Part) -> bool {
        let bytes = || self.text.as_bytes().get(node.byte_range()).unwrap_or_default();
        match part {
            Part::Expression | Part::Call => {
                bytes().iter().any(|byte| matches!(byte, b'\n' | b'"' | b'\'' | b'`' | b'/' | b'%' | b'~' | b'{'))
            }
            Part::Prose => memchr::memchr3(b'$', b'{', b'\\', bytes()).is_some(),
            _ => true,
        }
    }

    fn define(&mut self, node: Node, kind: Kind, scope: &mut Scope, inner: &mut Scope) {
        let wrapper = scope.wrapper.take();
        let Some(mut found) = nodes::definition(node, kind, scope.place, self.grammar, self.text) else {
            if matches!(self.grammar.name, "Elixir" | "HCL") {
                self.seen.imports.extend(imports::called(node, self.grammar, self.text));
            }
            // Dart's fields lie in a node that may also be a function.
            inner.wrapper = wrapper.filter(|_| self.grammar.name == "Dart");
            inner.place = nodes::place_in(node, scope.place, self.grammar, self.text);
            return;
        };
        // A wrapper with a bracket holds a group, such as Go's `const (`, and begins none of its members.
        let front = |start: usize| self.text.get(start..node.start_byte()).unwrap_or_default();
        if let Some(start) = wrapper.filter(|start| !front(*start).trim_end().ends_with('(')) {
            (found.bytes.start, found.lead, found.head.start) = (start, start, start);
        }
        // Annotations are no part of a signature.
        let lead = self.text.get(found.head.start..found.name.start).unwrap_or_default();
        if let Some(end) = lead.rfind('\n').filter(|_| lead.starts_with(['@', '[', '#']) || lead.contains("\n@")) {
            found.head.start += end + 1;
        }
        inner.place = match found.kind {
            Kind::Module => Place::Module,
            kind if kind.is_type() => Place::Type,
            _ => Place::Function,
        };
        // The `public int` of `public int x, y` is that of both.
        let is_variable = found.is_declaration && matches!(node.kind(), "variable_declarator" | "property_element");
        scope.wrapper = wrapper.filter(|start| is_variable && node.end_byte() <= start + MAX_SHARED_BYTES);
        self.seen.found.push(found);
        self.seen.found.extend(members::of(node, self.grammar, self.text));
    }
}
