//! Which lines of a file a pull request touches: those that it changes, their neighbours, and the definitions that they
//! are in. A removed line counts like an added one, since it may have been a check.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

use super::outline::Outline;
use crate::syntax::Kind;

/// What is still unmatched after this long counts as changed.
const MAX_DIFF_TIME: Duration = Duration::from_millis(100);
/// How far "beside" reaches outside functions, where no definition says what belongs together.
const NEAR_LINES: usize = 3;

#[derive(Clone)]
pub enum Touched {
    Everything,
    /// For each line, from 0.
    Lines(Vec<bool>),
}

impl Touched {
    pub fn between(path: &str, before: &str, after: &str) -> Self {
        let (Some(old), Some(new)) = (Outline::of(path, before), Outline::of(path, after)) else {
            return Self::Everything;
        };
        let [before, after] = [before, after].map(|text| text.lines().collect::<Vec<_>>());
        let edits =
            capture_diff_slices_deadline(Algorithm::Myers, &before, &after, Some(Instant::now() + MAX_DIFF_TIME));
        let (mut touched, mut statements) = (vec![false; after.len()], HashSet::new());
        // A function can come to life with none of its lines changed, when the comment or string around it goes.
        let known: HashSet<_> = old.names.iter().collect();
        let fresh =
            new.names.iter().zip(&new.definitions).filter(|(name, it)| it.kind.is_callable() && !known.contains(name));
        let mut names: HashSet<_> = fresh.map(|(name, _)| name.as_str()).collect();
        // The lines from `start` to just before `end` are new. If there are none, something was removed there.
        let mut mark = |start: usize, end: usize| {
            for (line, touched) in
                touched.iter_mut().enumerate().take(end + NEAR_LINES).skip(start.saturating_sub(NEAR_LINES))
            {
                *touched |= (start <= line + 1 && line <= end) || function_at(&new, line).is_none();
            }
        };
        for edit in edits.iter().filter(|edit| edit.tag() != DiffTag::Equal) {
            let removed: Vec<_> = edit.old_range().filter(|&line| !before[line].trim().is_empty()).collect();
            let added: Vec<_> = edit.new_range().filter(|&line| !after[line].trim().is_empty()).collect();
            if added.is_empty() && !removed.is_empty() {
                mark(edit.new_range().start, edit.new_range().end);
            }
            added.iter().for_each(|&line| mark(line, line + 1));
            names.extend(removed.iter().filter_map(|&line| owner(&old, line)));
            names.extend(added.iter().filter_map(|&line| owner(&new, line)));
            // A handler that is passed to a router has no name, and its statement stands for it.
            let unnamed = added.iter().filter(|&&line| function_at(&new, line).is_none());
            statements.extend(unnamed.filter_map(|&line| new.statement(line, line)));
            if removed.iter().any(|&line| function_at(&old, line).is_none()) {
                let next = edit.new_range().start;
                statements.extend(next.checked_sub(1).and_then(|above| new.statement(above, next)));
            }
        }
        for line in statements.into_iter().flatten().filter(|&line| line < after.len()) {
            touched[line] |= function_at(&new, line).is_none();
        }
        for (line, touched) in touched.iter_mut().enumerate() {
            *touched |= new.around(line).any(|at| names.contains(new.names[at].as_str()));
        }
        Self::Lines(touched)
    }

    /// These lines count from 1.
    pub fn meets(&self, start_line: u32, end_line: u32) -> bool {
        match self {
            Self::Everything => true,
            Self::Lines(lines) => (start_line..=end_line).any(|line| lines.get(line as usize - 1) != Some(&false)),
        }
    }
}

/// The outermost, since a closure shares its function's checks.
fn function_at(outline: &Outline, line: usize) -> Option<usize> {
    outline.around(line).filter(|&at| outline.definitions[at].kind.is_callable()).last()
}

/// The definition that a change of this line touches. A method stands for itself, and a field for its class. A module is
/// too wide to be touched as a whole.
fn owner(outline: &Outline, line: usize) -> Option<&str> {
    let of_kind =
        |wanted: fn(Kind) -> bool| outline.around(line).filter(move |&at| wanted(outline.definitions[at].kind));
    let class = || of_kind(|kind| !matches!(kind, Kind::Constant | Kind::Module)).next();
    let constant = || of_kind(|kind| kind == Kind::Constant).last();
    Some(&outline.names[function_at(outline, line).or_else(class).or_else(constant)?])
}

#[cfg(test)]
mod tests {
    use super::*;

    const VIEWS: &str = "import os\n\n\n@login_required\ndef one(x):\n    check(x)\n    a = 1\n    b = 2\n    c = 3\n    \
        d = 4\n    return eval(x)\n\n\ndef spare():\n    pass\n\n\nclass View:\n    guard = Admin\n\n    def two(self):\n        \
        e = 5\n        return eval(self.y)\n\n    def three(self):\n        f = 6\n        return eval(self.z)\n";

    #[test]
    fn a_change_touches_its_definition_and_no_other() {
        for (from, to, expected) in [
            ("import os", "import re", [false, false, false]),
            ("    check(x)\n", "", [true, false, false]),
            ("@login_required\n", "", [true, false, false]),
            ("def spare():\n    pass\n\n\n", "", [false, false, false]),
            ("def spare():", "def extra():\n    return 0\n\n\ndef spare():", [false, false, false]),
            ("e = 5", "e = 50", [false, true, false]),
            ("    guard = Admin\n", "", [false, true, true]),
        ] {
            let after = VIEWS.replace(from, to);
            let changes = Touched::between("a.py", VIEWS, &after);
            let evals = after.lines().zip(1..).filter(|(line, _)| line.contains("eval("));
            assert_eq!(evals.map(|(_, line)| changes.meets(line, line)).collect::<Vec<_>>(), expected, "{from}");
        }
    }

    #[test]
    fn a_handler_without_a_name_and_code_that_was_a_comment_are_touched() {
        let handler = |route| {
            format!(
                "app.get('/{route}', (x) => {{\n  check_{route}(x);\n{0}  eval(x);\n{0}}});\n",
                "  a();\n".repeat(5)
            )
        };
        let routes = handler("a") + &handler("b");
        let function = format!("function f(x) {{\n{}  eval(x);\n}}\n", "  a();\n".repeat(5));
        for (before, after, expected) in [
            (routes.clone(), routes.replace("  check_a(x);\n", ""), vec![true, false]),
            (routes.clone(), routes.replace("check_b", "log"), vec![false, true]),
            (format!("/*\n{function}*/\n"), function.clone(), vec![true]),
        ] {
            let changes = Touched::between("a.js", &before, &after);
            let evals = after.lines().zip(1..).filter(|(line, _)| line.contains("eval("));
            assert_eq!(evals.map(|(_, line)| changes.meets(line, line)).collect::<Vec<_>>(), expected, "{after}");
        }
    }

    #[test]
    fn outside_definitions_nearness_counts_and_without_a_grammar_everything_does() {
        let (before, after) = ("check()\n\neval(x)\n\n\n\neval(y)\n", "\neval(x)\n\n\n\neval(y)\n");
        let touched = |path| [2, 6].map(|line| Touched::between(path, before, after).meets(line, line));
        assert_eq!([touched("a.py"), touched("a.lua")], [[true, false], [true, true]]);
    }
}
