//! A name where code uses it, with what the characters around it say.

use std::ops::Range;

/// How far from a name its neighbours are looked for.
const MAX_NEIGHBOUR_BYTES: usize = 200;
const MAX_CHAIN: usize = 10;

#[derive(Debug, Clone, Copy)]
pub struct Use<'a> {
    pub name: &'a str,
    pub byte: usize,
    text: &'a str,
}

impl<'a> Use<'a> {
    pub fn at(text: &'a str, bytes: Range<usize>) -> Self {
        Self { name: &text[bytes.clone()], byte: bytes.start, text }
    }

    /// The text in front of it, up to the last character that is no space.
    pub fn before(self) -> &'a str {
        self.text[self.text.ceil_char_boundary(self.byte.saturating_sub(MAX_NEIGHBOUR_BYTES))..self.byte]
            .trim_ascii_end()
    }

    /// The text behind it.
    pub fn after(self) -> &'a str {
        let end = self.byte + self.name.len();
        &self.text[end..self.text.floor_char_boundary(end + MAX_NEIGHBOUR_BYTES)]
    }

    pub fn is_call(self) -> bool {
        ["(", "!(", "::<", "?.("].iter().any(|opening| self.after().starts_with(opening))
    }

    /// Whether it is reached through something else, as in `cart.pay`, `Cart::pay` and `cart->pay`.
    pub fn is_member(self) -> bool {
        self.joint().is_some()
    }

    /// The name that it is reached through. A member of a call's result has none.
    pub fn receiver(self) -> Option<Self> {
        let front = self.before().strip_suffix(self.joint()?)?.trim_ascii_end().trim_end_matches(['?', '!', '&']);
        self.word_ending(front)
    }

    /// The first name of its chain, as `shop` is in `shop.cart.pay`.
    pub fn root(self) -> Self {
        std::iter::successors(Some(self), |it| it.receiver()).take(MAX_CHAIN).last().unwrap_or(self)
    }

    /// Its line, as far as that is near.
    pub fn line(self) -> &'a str {
        let from = self.text.ceil_char_boundary(self.byte.saturating_sub(MAX_NEIGHBOUR_BYTES));
        let start = self.text[from..self.byte].rfind('\n').map_or(from, |at| from + at + 1);
        &self.text[start..self.byte + self.name.len() + self.after().find('\n').unwrap_or(self.after().len())]
    }

    /// Another name, given as a piece of the same text.
    pub fn word(self, name: &'a str) -> Self {
        Self { name, byte: name.as_ptr().addr() - self.text.as_ptr().addr(), text: self.text }
    }

    /// The name that ends a piece of the same text.
    pub fn word_ending(self, piece: &'a str) -> Option<Self> {
        Some(&piece[piece.trim_end_matches(is_letter).len()..]).filter(|it| !it.is_empty()).map(|it| self.word(it))
    }

    /// What joins it to its receiver.
    pub fn joint(self) -> Option<&'static str> {
        let touching = &self.text.as_bytes()[..self.byte];
        // With a space, `->` opens a lambda's body or a return type. Go ends a line of a chain with its dot.
        let goes_on = || self.before().strip_suffix('.').is_some_and(|front| front.ends_with(')'));
        match touching {
            [.., b'.', b'.'] => None,
            [.., b'.'] => Some("."),
            [.., b':', b':'] => Some("::"),
            [.., b':', b':', b'$'] => Some("::$"),
            [.., b'-', b'>'] => Some("->"),
            [.., b'\t'] if goes_on() => Some("."),
            _ => None,
        }
    }
}

pub fn is_letter(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// Every word in part of the text, but for numbers.
pub fn all(text: &str, bytes: Range<usize>) -> impl Iterator<Item = Use<'_>> {
    let part = text.get(bytes.clone()).unwrap_or_default();
    let words = part.split(|it| !is_letter(it)).filter(|word| word.starts_with(|it: char| !it.is_ascii_digit()));
    words.map(move |name| Use::at(text, 0..0).word(name))
}
