//! The signals that are added up, and what each counts for. `sluice score --fit` fits the weights to a suite.

use strum::{EnumCount, IntoStaticStr, VariantArray};

/// `docs/ranking.md` says what each measures.
#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumCount, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Signal {
    Text,
    Names,
    Definition,
    Neighbour,
    Linked,
    Trace,
    Phrase,
    Quote,
    Copied,
    File,
    Path,
    Folder,
    Cited,
    Tests,
}

/// A value for each signal.
pub type Signals = [f32; Signal::COUNT];

impl Signal {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn weight(self, is_report: bool) -> f32 {
        let (in_question, in_report) = match self {
            Self::Text => (1.05, 0.75),
            Self::Names => (0.6, 0.45),
            Self::Definition => (0.3, 0.4),
            Self::Neighbour => (0.25, 0.05),
            Self::Linked => (0.3, 0.15),
            Self::Trace => (0.3, 0.2),
            Self::Phrase => (0.6, 0.3),
            Self::Quote => (3.0, 1.0),
            Self::Copied => (0.4, 0.4),
            Self::File => (1.1, 0.85),
            Self::Path => (2.1, 2.1),
            Self::Folder => (0.7, 1.4),
            Self::Cited => (0.6, 0.2),
            Self::Tests => (0.7, 0.4),
        };
        if is_report { in_report } else { in_question }
    }
}
