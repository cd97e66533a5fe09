//! Decides what each global name means in each object, so that one link can hold a whole module.
//!
//! Each entry resolves its names as a program of its own would. Entries that share an object share
//! its state, and so agree on the names in it. A name with several meanings gets a suffix for each.

use std::collections::{BTreeMap, BTreeSet};

use super::objects::{Id, Object, Origin, Strength};

/// A function that a shared object calls, and that differs between the entries.
pub(super) struct Switch {
    /// The symbol that callers use.
    pub symbol: String,
    /// What it is in each entry that defines it.
    pub targets: Vec<(usize, String)>,
    /// The name to look for in libraries, if some entry does not define it.
    pub fallback: Option<String>,
}

#[derive(Default)]
pub(super) struct Scopes {
    /// For each object, its old and new names.
    pub renames: BTreeMap<Id, Vec<(String, String)>>,
    pub switches: Vec<Switch>,
    /// The COMMON blocks that several entries have and do not share, each with one of those entries.
    pub separate_blocks: Vec<(String, usize)>,
}

/// Two objects whose definitions of a name cannot both stand.
pub(super) struct Clash {
    pub name: String,
    pub objects: [Id; 2],
    pub entry: usize,
    /// Whether they are in different entries, which share a third object that uses the name.
    pub is_across_entries: bool,
}

/// The objects that mean the same by a name, with their entries.
#[derive(Default)]
struct Scope {
    objects: BTreeSet<Id>,
    entries: BTreeSet<usize>,
}

/// `entries` has the objects of each. `is_global` tells the names that the whole module shares, and
/// `is_common` those variables of a unit that come from `Globals`, which every unit has alike.
pub(super) fn assign(
    objects: &[Object],
    entries: &[Vec<Id>],
    is_global: impl Fn(&str) -> bool,
    is_common: impl Fn(usize, &str) -> bool,
) -> Result<Scopes, Clash> {
    let mut owners = vec![Vec::new(); objects.len()];
    for (entry, ids) in entries.iter().enumerate() {
        ids.iter().for_each(|&id| owners[id].push(entry));
    }
    let mut users: BTreeMap<&str, Vec<Id>> = BTreeMap::new();
    for (id, object) in objects
        .iter()
        .enumerate()
        .filter(|(id, _)| !owners[*id].is_empty())
    {
        for name in object.symbols.keys().filter(|name| !is_global(name)) {
            users.entry(name).or_default().push(id);
        }
    }
    let mut all = Scopes::default();
    for (name, ids) in users {
        if !ids.iter().any(|&id| objects[id].defines(name)) {
            continue;
        }
        let scopes = scopes_of(&ids, &owners);
        let is_block = |id: &Id| {
            matches!(objects[*id].origin, Origin::Fortran(_))
                && objects[*id].symbols[name].strength == Strength::Common
        };
        if let Some(second) = scopes
            .iter()
            .filter(|scope| scope.objects.iter().any(is_block))
            .nth(1)
        {
            all.separate_blocks.extend(
                second
                    .entries
                    .first()
                    .map(|&entry| (name.to_owned(), entry)),
            );
        }
        let name = Name {
            name,
            objects,
            owners: &owners,
        };
        for scope in &scopes {
            name.assign(scope, scopes.len() > 1, &is_common, &mut all)?;
        }
    }
    Ok(all)
}

/// Groups the objects that have a name: two mean the same by it if a chain of entries joins them.
fn scopes_of(ids: &[Id], owners: &[Vec<usize>]) -> Vec<Scope> {
    let mut members: BTreeMap<usize, Vec<Id>> = BTreeMap::new();
    for &id in ids {
        owners[id]
            .iter()
            .for_each(|&entry| members.entry(entry).or_default().push(id));
    }
    let mut scopes = Vec::new();
    while let Some((first, mut waiting)) = members.pop_first() {
        let mut scope = Scope::default();
        scope.entries.insert(first);
        while let Some(id) = waiting.pop() {
            if scope.objects.insert(id) {
                scope.entries.extend(&owners[id]);
                waiting.extend(
                    owners[id]
                        .iter()
                        .filter_map(|entry| members.remove(entry))
                        .flatten(),
                );
            }
        }
        scopes.push(scope);
    }
    scopes
}

struct Name<'a> {
    name: &'a str,
    objects: &'a [Object],
    owners: &'a [Vec<usize>],
}

impl Name<'_> {
    fn assign(
        &self,
        scope: &Scope,
        has_others: bool,
        is_common: &impl Fn(usize, &str) -> bool,
        all: &mut Scopes,
    ) -> Result<(), Clash> {
        let name = self.name;
        let symbol = |id: Id| &self.objects[id].symbols[name];
        let having = |strength| {
            Vec::from_iter(
                scope
                    .objects
                    .iter()
                    .copied()
                    .filter(|&id| symbol(id).strength == strength),
            )
        };
        let strong = having(Strength::Strong);
        let clash = |objects, entry, is_across_entries| Clash {
            name: name.to_owned(),
            objects,
            entry,
            is_across_entries,
        };
        let mut definers = BTreeMap::new();
        for (id, entry) in strong
            .iter()
            .flat_map(|&id| self.owners[id].iter().map(move |&entry| (id, entry)))
        {
            if let Some(first) = definers.insert(entry, id) {
                return Err(clash([first, id], entry, false));
            }
        }
        let suffixed = |id: Id| format!("{name}.{id}");
        let mut rename = |id, new| {
            all.renames
                .entry(id)
                .or_default()
                .push((name.to_owned(), new))
        };
        let is_undefined_somewhere =
            definers.len() < scope.entries.len() && having(Strength::Weak).is_empty();
        let are_functions = !strong.is_empty() && strong.iter().all(|&id| symbol(id).is_function);
        if are_functions && (strong.len() > 1 || is_undefined_somewhere) {
            let switch = format!("{name}.switch{}", strong[0]);
            for &id in &scope.objects {
                rename(
                    id,
                    if self.objects[id].defines(name) {
                        suffixed(id)
                    } else {
                        switch.clone()
                    },
                );
            }
            all.switches.push(Switch {
                symbol: switch,
                targets: definers
                    .into_iter()
                    .map(|(entry, id)| (entry, suffixed(id)))
                    .collect(),
                fallback: is_undefined_somewhere.then(|| name.to_owned()),
            });
            return Ok(());
        }
        let is_alike = |id: &Id| matches!(self.objects[*id].origin, Origin::Glue(unit) if is_common(unit, name));
        if let [first, .., last] = strong[..]
            && !strong.iter().all(is_alike)
        {
            return Err(clash([first, last], self.owners[last][0], true));
        }
        if let Some(&first) = scope
            .objects
            .iter()
            .find(|&&id| has_others && self.objects[id].defines(name))
        {
            scope
                .objects
                .iter()
                .for_each(|&id| rename(id, suffixed(first)));
        }
        Ok(())
    }
}
