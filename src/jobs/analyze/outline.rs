//! Which definitions enclose each line of a file.

use std::iter::successors;
use std::ops::Range;

use tree_sitter::Node;

use crate::syntax::{self, Definition, Structure};

#[derive(Default)]
pub struct Outline {
    pub definitions: Vec<Definition>,
    /// For each definition, its name after those of the definitions around it.
    pub names: Vec<String>,
    /// The lines of each statement at the top of the file, from 0.
    statements: Vec<Range<usize>>,
    /// For each line, from 0. A definition's comments and decorators belong to it.
    innermost: Vec<Option<usize>>,
}

impl Outline {
    /// `None` if the file has no grammar, or is too costly to parse.
    pub fn of(path: &str, text: &str) -> Option<Self> {
        let tree = syntax::parse(path, text)?;
        let definitions = Structure::of_tree(&tree, path, text)?.definitions;
        let lines = |node: Node| {
            node.start_position().row..node.end_position().row + usize::from(node.end_position().column > 0)
        };
        let statements = tree.root_node().children(&mut tree.walk()).map(lines).collect();
        let (mut names, mut innermost) = (Vec::<String>::new(), vec![None; text.lines().count()]);
        for (at, definition) in definitions.iter().enumerate() {
            names.push(format!("{}/{}", definition.parent.map_or("", |parent| &names[parent]), definition.name));
            let lines = innermost.iter_mut().take(definition.end_line as usize);
            lines.skip(definition.comment_line as usize - 1).for_each(|line| *line = Some(at));
        }
        Some(Self { definitions, names, statements, innermost })
    }

    /// Their numbers, the innermost first.
    pub fn around(&self, line: usize) -> impl Iterator<Item = usize> {
        successors(self.innermost.get(line).copied().flatten(), |&at| self.definitions[at].parent)
    }

    /// The lines of the outermost statement that holds both of these.
    pub fn statement(&self, first: usize, last: usize) -> Option<Range<usize>> {
        let found = self.statements.get(self.statements.partition_point(|lines| lines.end <= last))?;
        (found.start <= first).then(|| found.clone())
    }

    /// Of the innermost definition; empty outside any.
    pub fn name_at(&self, line: usize) -> &str {
        self.around(line).next().map_or("", |at| &self.names[at])
    }
}
