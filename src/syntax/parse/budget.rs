//! What a parse may cost. It is counted and not timed, so a file gives the same result on any machine.

use std::cell::Cell;

use memchr::{memchr_iter, memchr3_iter};
use tree_sitter::ParseState;

/// Real code takes 0.7 steps a byte, and the densest 2.1.
const MAX_STEPS_PER_BYTE: usize = 3;
/// A step can keep 200 bytes, so this bounds memory.
const MAX_STEPS: usize = 1_000_000;
/// So that no small file is refused for one hard line.
const FREE_STEPS: usize = 20_000;
/// The parser's last step cannot be stopped, and costs the square of what is left open: by brackets, or by errors.
const MAX_OPEN_BRACKETS: usize = 1000;
const MAX_ERRORS: usize = 4000;
const FREE_ERRORS: usize = 400;
const BYTES_PER_ERROR: usize = 40;

/// The parser reports once in this many steps.
const REPORT_STEPS: usize = 100;
/// One step can read ahead to the file's end, so the text is handed over in pieces, and each counts.
pub const PIECE_BYTES: usize = 256;
const PIECE_STEPS: usize = 4;

/// Most steps are earned by the bytes that have been parsed, so a file that is costly throughout is given up early.
#[derive(Default)]
pub struct Budget {
    bytes: usize,
    parsed_bytes: Cell<usize>,
    steps: Cell<usize>,
    errors: Cell<usize>,
    is_spent: Cell<bool>,
}

impl Budget {
    pub fn new(text: &str) -> Self {
        Self { bytes: text.len(), is_spent: is_too_deep(text).into(), ..Self::default() }
    }

    pub fn count_report(&self, state: &ParseState) {
        self.parsed_bytes.update(|before| before.max(state.current_byte_offset()));
        self.count_steps(REPORT_STEPS);
    }

    pub fn count_piece(&self) {
        self.count_steps(PIECE_STEPS);
    }

    pub fn count_errors(&self, errors: usize) {
        self.errors.update(|before| before + errors);
        self.check(self.errors.get(), MAX_ERRORS.min(FREE_ERRORS + self.bytes / BYTES_PER_ERROR));
    }

    pub fn is_spent(&self) -> bool {
        self.is_spent.get()
    }

    fn count_steps(&self, steps: usize) {
        self.steps.update(|before| before + steps);
        let earned = FREE_STEPS + self.bytes / 8 + MAX_STEPS_PER_BYTE * self.parsed_bytes.get();
        self.check(self.steps.get(), MAX_STEPS.min(earned));
    }

    fn check(&self, count: usize, most: usize) {
        self.is_spent.update(|before| before || count > most);
    }
}

/// Any `<` of a statement may open a generic type. Strings and comments are not told from code, so the limit is far
/// above real nesting.
fn is_too_deep(text: &str) -> bool {
    let (bytes, mut brackets, mut angles) = (text.as_bytes(), 0_usize, 0);
    // Counting is several times quicker, and settles it for most files.
    let openings = memchr3_iter(b'(', b'[', b'{', bytes).take(MAX_OPEN_BRACKETS + 1).count();
    if openings.max(memchr_iter(b'<', bytes).count()) <= MAX_OPEN_BRACKETS {
        return false;
    }
    bytes.windows(2).any(|pair| {
        brackets = (brackets + usize::from(b"([{".contains(&pair[0]))).saturating_sub(b")]}".contains(&pair[0]).into());
        angles = match pair {
            [b';' | b'{' | b'}', _] | b"</" | b"/>" => 0,
            [b'<', _] => angles + 1,
            _ => angles,
        };
        brackets.max(angles) > MAX_OPEN_BRACKETS
    })
}
