//! How the public interface differs. It reads the snapshots' stored definitions, and parses nothing.

mod exports;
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
use crate::text::{Filter, Marks, Masked, terms};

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
    let (base, head) = (Side::read(trees, pairs, 0, stop)?, Side::read(trees, pairs, 1, stop)?);
    let doubts = Vec::from_iter(base.doubts.iter().chain(&head.doubts));
    let unread: HashSet<_> = doubts.iter().filter(|(_, gap)| gap.reason == Reason::NoContent).map(|it| it.0).collect();
    let [mut old, mut new] =
        [&base, &head].map(|it| Vec::from_iter(it.public.iter().filter(|it| !unread.contains(&it.file))));

    // Equal ones go first, so that of several overloads the right one is reported.
    let mut kept = pair_off(&mut old, &mut new, |it| (it.file, &it.name, &it.signature));
    kept.extend(pair_off(&mut old, &mut new, |it| (it.file, &it.name)));
    kept.extend(pair_off(&mut old, &mut new, |it| (it.language, &it.name, &it.signature)));
    kept.extend(pair_off(&mut old, &mut new, |it| (it.language, &it.name, it.kind)));
    go_on(stop)?;
    // A member that moves between a class and its base class is still there for the class's users.
    kept.extend(old.iter().filter_map(|&it| Some((it, head.inherited(it)?))));
    old.retain(|it| head.inherited(it).is_none());
    new.retain(|it| base.inherited(it).is_none());

    let path = |it: &Public, side: usize| pairs[it.file].paths()[side].unwrap_or_default();
    let mut all = Vec::new();
    for (old, new) in kept {
        go_on(stop)?;
        let (from, to) = (path(old, 0), path(new, 1));
        let is_still_offered = || {
            let text = trees.snapshots[1].text(from).ok().flatten();
            (base.exports.contains(&old.name) && head.exports.contains(&old.name))
                || text.is_some_and(|file| terms::words(&file.text).any(|(_, word)| word == old.name))
        };
        if old.owner().is_none() && exports::is_imported_differently(from, to) && !is_still_offered() {
            all.push((Order::Moved, ApiChange { moved_to: Some(to.into()), ..alone(old, from, Difference::Removed) }));
        }
        if !signature::is_same(&old.signature, &new.signature) {
            let ([before, after], has_other_parameters) = signature::contrast(old, new);
            let change = ApiChange::new(to, &old.name, Difference::Signature, [Some(before), Some(after)]);
            all.push((if has_other_parameters { Order::OtherParameters } else { Order::OtherTypes }, change));
        }
    }
    for (side, list) in [old, new].into_iter().enumerate() {
        // A class stands for its members.
        let names: HashSet<_> = list.iter().map(|it| &*it.name).collect();
        let other = [&head, &base][side];
        let has_own_line = |it: &&Public| it.owner().is_none_or(|owner| !names.contains(owner) || other.has(owner));
        let is_passed_on = |it: &Public| other.passed_on.contains(&(it.file, it.name.clone()));
        // One overload stands for all, if the file had none of them or has none left.
        let mut shown = HashSet::new();
        let listed = list.iter().copied().filter(has_own_line).filter(|it| {
            !is_passed_on(it) && (other.offers(it.file, &it.name) || shown.insert((it.file, it.name.clone())))
        });
        all.extend(listed.map(|it| match side {
            0 => (Order::Removed, alone(it, path(it, side), Difference::Removed)),
            _ => (Order::Added, alone(it, path(it, side), Difference::Added)),
        }));
    }
    let told: HashSet<_> = all.iter().map(|(_, it)| (it.name.clone(), it.change)).collect();
    for (side, (own, other)) in [(&base, &head), (&head, &base)].into_iter().enumerate() {
        let (order, change) =
            if side == 0 { (Order::Removed, Difference::Removed) } else { (Order::Added, Difference::Added) };
        let only_here =
            own.passed_on.iter().filter(|(file, name)| !other.offers(*file, name) && !unread.contains(file));
        let untold = only_here.filter(|(_, name)| !told.contains(&(name.clone(), change)));
        let path = |file: usize| pairs[file].paths()[side].unwrap_or_default();
        all.extend(untold.map(|(file, name)| (order, ApiChange::new(path(*file), name, change, [None, None]))));
    }
    all.sort_by(|(a, one), (b, other)| (a, &one.path).cmp(&(b, &other.path)));
    let mut doubts =
        Vec::from_iter(doubts.into_iter().map(|(file, gap)| (pairs[*file].listed.filename.clone(), gap.clone())));
    doubts.sort_by(|a, b| a.0.cmp(&b.0));
    doubts.dedup();
    Ok(Changes { all: all.into_iter().map(|(_, change)| change).collect(), doubts })
}

fn alone(public: &Public, path: &str, change: Difference) -> ApiChange {
    let text = Some(signature::brief(&public.signature));
    ApiChange::new(path, &public.name, change, if change == Difference::Added { [None, text] } else { [text, None] })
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
