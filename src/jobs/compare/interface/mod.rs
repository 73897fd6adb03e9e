//! How the public interface differs. It reads the snapshots' stored definitions, and parses nothing.

mod exports;
mod offers;
mod side;
mod signature;
mod visibility;

use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::Hash;

use side::{Public, Side};

use super::reply::{ApiChange, Difference};
use super::trees::{Pair, Trees, go_on};
use crate::github::pull::Section;
use crate::jobs::changes::gaps;
use crate::jobs::memo::Stop;
use crate::report::{Gap, Reason, Result};
use crate::text::{Filter, Marks, Masked};

const MAX_CHANGES: usize = 10_000;

pub struct Changes {
    all: Vec<ApiChange>,
    /// The files whose definitions are not known, or not exactly.
    doubts: Vec<(String, Gap)>,
}

/// What may break a user comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Order {
    Removed,
    OtherParameters,
    OtherTypes,
    Moved,
    Added,
}

/// What it means that only the base, or only the head, has something.
const ONLY_ON: [(Order, Difference); 2] = [(Order::Removed, Difference::Removed), (Order::Added, Difference::Added)];

struct Comparison<'a> {
    trees: &'a Trees,
    pairs: &'a [Pair],
    sides: &'a [Side; 2],
    /// The files of which a side could not be read. Nothing is said of their definitions.
    unread: HashSet<usize>,
    found: Vec<(Order, ApiChange)>,
}

struct Paired<'a> {
    /// As the base has each, and as the head has it.
    kept: Vec<(&'a Public, &'a Public)>,
    /// Those that only the base has, and those that only the head has.
    alone: [Vec<&'a Public>; 2],
}

impl Changes {
    pub fn within(&self, paths: &Filter) -> Section<Vec<ApiChange>> {
        let is_wanted = |it: &&ApiChange| paths.allows(&it.path) || it.moved_to.iter().any(|path| paths.allows(path));
        let mut wanted = self.all.iter().filter(is_wanted);
        let changes = wanted.by_ref().take(MAX_CHANGES).cloned().collect();
        let capped = || Gap::new(Reason::ListCapped, format!("only {MAX_CHANGES} are listed; narrow it with `paths`"));
        let doubts =
            self.doubts.iter().filter(|(path, _)| paths.allows(path)).map(|(path, gap)| (&**path, gap.clone()));
        Section::list(changes, gaps::merged(doubts).into_iter().chain(wanted.next().map(|_| capped())))
    }

    pub fn bytes(&self) -> usize {
        600 * (self.all.len() + self.doubts.len())
    }
}

pub fn changes(trees: &Trees, pairs: &[Pair], stop: Stop) -> Result<Changes> {
    let sides = [Side::read(trees, pairs, 0, stop)?, Side::read(trees, pairs, 1, stop)?];
    let doubts = || sides.iter().flat_map(|side| &side.doubts);
    let unread = doubts().filter(|(_, gap)| gap.reason == Reason::NoContent).map(|(file, _)| *file).collect();
    let mut comparison = Comparison { trees, pairs, sides: &sides, unread, found: Vec::new() };

    let Paired { kept, alone } = comparison.pair();
    for (old, new) in kept {
        go_on(stop)?;
        comparison.add_kept(old, new);
    }
    alone.iter().enumerate().for_each(|(side, list)| comparison.add_alone(side, list));
    comparison.add_passed_on();

    let mut found = comparison.found;
    found.sort_by(|(a, one), (b, other)| (a, &one.path).cmp(&(b, &other.path)));
    let mut doubts = Vec::from_iter(doubts().map(|(file, gap)| (pairs[*file].listed.filename.clone(), gap.clone())));
    doubts.sort_by(|a, b| a.0.cmp(&b.0));
    doubts.dedup();
    Ok(Changes { all: found.into_iter().map(|(_, change)| change).collect(), doubts })
}

impl<'a> Comparison<'a> {
    fn pair(&self) -> Paired<'a> {
        let [base, head] = self.sides;
        let [mut old, mut new] =
            [base, head].map(|side| Vec::from_iter(side.public.iter().filter(|it| !self.unread.contains(&it.file))));
        // Equal ones go first, so that of several overloads the right one is reported.
        let mut kept = pair_off(&mut old, &mut new, |it| (it.file, &it.name, &it.signature));
        kept.extend(pair_off(&mut old, &mut new, |it| (it.file, &it.name)));
        // What a class gains has not moved there from a namesake.
        let gained = Vec::from_iter(new.extract_if(.., |it| base.has_class_of(it)));
        kept.extend(pair_off(&mut old, &mut new, |it| (it.language, &it.name, &it.signature)));
        kept.extend(pair_off(&mut old, &mut new, |it| (it.language, &it.name, it.kind)));
        new.extend(gained);
        // A member that moves between a class and its base class is still there for the class's users.
        kept.extend(old.iter().filter_map(|&it| Some((it, head.inherited(it)?))));
        old.retain(|it| head.inherited(it).is_none());
        new.retain(|it| base.inherited(it).is_none());
        Paired { kept, alone: [old, new] }
    }

    /// One that both sides have may have moved, or be declared differently.
    fn add_kept(&mut self, old: &Public, new: &Public) {
        let (from, to) = (self.path(old.file, 0), self.path(new.file, 1));
        if old.owner().is_none() && exports::is_imported_differently(from, to) && !self.is_still_offered(old, from) {
            self.found.push((Order::Moved, ApiChange { moved_to: Some(to.into()), ..self.only_on(0, old) }));
        }
        if !signature::is_same(&old.signature, &new.signature) {
            let ([before, after], has_other_parameters) = signature::contrast(old, new);
            let change = ApiChange::new(to, &old.name, Difference::Signature, [Some(before), Some(after)]);
            self.found.push((if has_other_parameters { Order::OtherParameters } else { Order::OtherTypes }, change));
        }
    }

    /// Whether the head has a definition that has left `path` where users took it from.
    fn is_still_offered(&self, old: &Public, path: &str) -> bool {
        let ([before, after], head) =
            (self.sides.each_ref().map(|side| side.exports.get(&old.name)), &self.trees.snapshots[1]);
        let left = || head.text(path).ok().flatten().zip(head.structure(path).ok().flatten());
        before.zip(after).is_some_and(|(before, after)| !before.is_disjoint(after))
            || self.sides[1].passed_on.contains(&(old.file, old.name.clone()))
            || left().is_some_and(|(file, structure)| exports::is_handed_on(&old.name, path, &file.text, &structure))
    }

    /// `list` has the definitions that only this side has.
    fn add_alone(&mut self, side: usize, list: &[&Public]) {
        let (other, mut shown) = (&self.sides[1 - side], HashSet::new());
        let names: HashSet<_> = list.iter().map(|it| &*it.name).collect();
        for it in list {
            // A class stands for its members, and one overload for all if the other side's file has none of them.
            let is_listed = it.owner().is_none_or(|owner| !names.contains(owner) || other.has(owner))
                && !other.passed_on.contains(&(it.file, it.name.clone()))
                && !other.has_otherwise(it)
                && (other.offers(it.file, &it.name) || shown.insert((it.file, &it.name)));
            if is_listed {
                self.found.push((ONLY_ON[side].0, self.only_on(side, it)));
            }
        }
    }

    /// The names that a file passes on at one side only, unless their definitions are listed already.
    fn add_passed_on(&mut self) {
        let told: HashSet<_> = self.found.iter().map(|(_, it)| (it.name.clone(), it.change)).collect();
        for (side, (order, change)) in ONLY_ON.into_iter().enumerate() {
            for (file, name) in &self.sides[side].passed_on {
                let is_only_here = !self.sides[1 - side].offers(*file, name) && !self.unread.contains(file);
                if is_only_here && !told.contains(&(name.clone(), change)) {
                    self.found.push((order, ApiChange::new(self.path(*file, side), name, change, [None, None])));
                }
            }
        }
    }

    fn only_on(&self, side: usize, public: &Public) -> ApiChange {
        let signatures = [0, 1].map(|at| (at == side).then(|| signature::brief(&public.signature)));
        ApiChange::new(self.path(public.file, side), &public.name, ONLY_ON[side].1, signatures)
    }

    fn path(&self, file: usize, side: usize) -> &'a str {
        self.pairs[file].paths()[side].unwrap_or_default()
    }
}

impl ApiChange {
    /// The signatures are from masked text.
    fn new(path: &str, name: &str, change: Difference, signatures: [Option<String>; 2]) -> Self {
        let [before, after] = signatures.map(|text| text.map(|text| Masked::stored(&text, true)));
        let marks = Marks::of(before.iter().chain(&after));
        Self { path: path.into(), name: name.into(), change, before, after, moved_to: None, marks }
    }
}

/// Takes those of equal key out of both lists, in order, and gives them in pairs.
fn pair_off<'a, K: Hash + Eq>(
    old: &mut Vec<&'a Public>,
    new: &mut Vec<&'a Public>,
    key: impl Fn(&'a Public) -> K,
) -> Vec<(&'a Public, &'a Public)> {
    let mut waiting = HashMap::<K, VecDeque<usize>>::new();
    new.iter().enumerate().for_each(|(at, it)| waiting.entry(key(it)).or_default().push_back(at));
    let (mut unpaired, mut pairs) = (Vec::from_iter(new.drain(..).map(Some)), Vec::new());
    old.retain(|&it| {
        let partner = waiting.get_mut(&key(it)).and_then(|places| unpaired[places.pop_front()?].take());
        pairs.extend(partner.map(|partner| (it, partner)));
        partner.is_none()
    });
    new.extend(unpaired.into_iter().flatten());
    pairs
}
