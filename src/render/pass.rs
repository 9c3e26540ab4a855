//! One render of one source for one member: takes objects one by one, and collects their bodies.

use std::{cell::OnceCell, collections::HashMap};

use bytes::Bytes;
use serde_json::{Value, json};

use super::{
    Body, Member, Problem, Rendered,
    change::EvaluatedOverride,
    clean::clean_manifest,
    content::{Expandable, Manifest, cluster_variable},
    effort::{Bodies, Effort, STEP_COST},
    failed,
    finish::{finish, keeps_replicas},
    health,
    json::{remove, set},
    limits::{check_memory, check_total},
    not_allowed,
    patch::{self, Carried},
    place::{Confinement, Home, identify},
    rule_use::{RuleList, RuleUse},
    rules::{Override, Rules, matches},
    traits::{Provenance, Traits},
    within,
};
use crate::{
    definition::Budget,
    model::{
        Cluster, Extent, Failure, GroupKind, Hash, Meta, ObjectKey, Query, SourceKey, named_by_pods, printable, rolls,
    },
};

/// More warnings than this help nobody.
const WARNINGS: usize = 32;
/// What an object costs before anything is built for it, and how much each rule that must be matched adds.
const OBJECT_COST: usize = 512;
const RULE_COST: usize = 16;

pub(super) struct Pass<'a, 'b> {
    pub effort: &'a mut Effort<'b>,
    pub member: &'a mut dyn Member,
    pub confinement: Confinement<'a>,
    pub out: Rendered,
    /// An expression has read a Secret, so any body may hold its values.
    pub has_read_secret: bool,
    owner: &'a SourceKey,
    rules: &'a Rules,
    cluster: &'a Cluster,
    variable: OnceCell<Value>,
    /// Shared by all `expand` expressions, so that many objects cannot add up to a stall.
    budget: Budget,
    /// Apart, so that a costly health rule never stops a write.
    health_budget: Budget,
    share: Option<u32>,
    /// The positions of the overrides for this cluster.
    overrides: Vec<usize>,
    /// The `merge` and `patch` of those that have been used.
    changes: HashMap<usize, Result<EvaluatedOverride, Failure>>,
    rule_use: RuleUse<'a>,
    /// Where each body stands in the output.
    positions: HashMap<ObjectKey, usize>,
    bytes: usize,
    /// The memory that `changes` take.
    changes_tree: usize,
    /// The allowance has left expressions fewer steps than their own limit.
    is_short_of_steps: bool,
    is_full: bool,
}

impl<'a, 'b> Pass<'a, 'b> {
    pub fn new(
        owner: &'a SourceKey,
        rules: &'a Rules,
        cluster: &'a Cluster,
        share: Option<u32>,
        member: &'a mut dyn Member,
        effort: &'a mut Effort<'b>,
    ) -> Self {
        let steps = effort.allowance / STEP_COST;
        Self {
            effort,
            member,
            confinement: Confinement { namespace: owner.namespace(), is_confined: rules.is_confined },
            out: Rendered::default(),
            has_read_secret: false,
            owner,
            rules,
            cluster,
            variable: OnceCell::new(),
            budget: Budget::of(steps),
            health_budget: Budget::of(steps),
            share,
            overrides: rules.overrides_for(cluster),
            changes: HashMap::new(),
            rule_use: RuleUse::default(),
            positions: HashMap::new(),
            bytes: 0,
            changes_tree: 0,
            is_short_of_steps: steps < Budget::default().left(),
            is_full: false,
        }
    }

    /// The variable `cluster`.
    pub fn variable(&self) -> &Value {
        self.variable.get_or_init(|| cluster_variable(self.cluster))
    }

    /// A budget for expressions, whose use [`Self::pay_for_steps`] is told of.
    pub fn steps(&self) -> Budget {
        Budget::of(self.budget.left())
    }

    /// `before` is what was left in the budget then.
    pub fn pay_for_steps(&mut self, before: usize, budget: &Budget) {
        let is_cut_short = budget.is_spent() && self.is_short_of_steps;
        self.effort.spend(if is_cut_short { usize::MAX } else { (before - budget.left()) * STEP_COST });
    }

    /// The failure is never shown, since a render that is given up has no result.
    fn pay(&mut self, cost: usize) -> Result<(), Failure> {
        if self.effort.spend(cost) { Ok(()) } else { Err(failed("the render was given up")) }
    }

    fn evaluate(&mut self, content: &Expandable) -> Result<Value, Failure> {
        self.pay(content.tree)?;
        content.warnings().iter().for_each(|warning| self.warn(warning));
        let (before, mut budget) = (self.budget.left(), std::mem::take(&mut self.budget));
        let value = content.value(|| self.variable(), &mut budget);
        self.pay_for_steps(before, &budget);
        self.budget = budget;
        value
    }

    /// One home for each walk through the source; never none.
    pub fn homes(&mut self) -> Vec<Home> {
        let Some(selector) = self.rules.namespaces.clone() else { return vec![Home::Own] };
        let query = Query { selector, names_only: true, ..Query::all(GroupKind::new("", "Namespace"), "v1", "") };
        let mut homes = Vec::new();
        match self.member.lookup(&query) {
            Ok(Some(found)) => {
                let active = found.iter().filter(|it| !it.is_deleting() && it["status"]["phase"] != "Terminating");
                let names = active.map(Meta::name);
                let input = Hash::of_parts(["namespaceSelector", &query.selector.to_string()]);
                self.out.inputs.add(input, Hash::of_parts(names.clone()));
                homes.extend(names.map(|name| Home::Selected(name.to_owned())));
            }
            Ok(None) => self.out.waiting.push("namespaceSelector waits for the member's namespaces to be read".into()),
            Err(failure) => self.fail(String::new(), failure),
        }
        if homes.is_empty() { vec![Home::Nowhere] } else { homes }
    }

    /// The key that `given` has in the member, or `None` if it has no home there.
    pub fn place(
        &mut self,
        given: &ObjectKey,
        namespaced: Option<bool>,
        home: &Home,
    ) -> Result<Option<ObjectKey>, Failure> {
        let rules = self.overrides.len() + self.rules.create_only.len() + self.rules.health.len();
        self.pay(OBJECT_COST + rules * RULE_COST)?;
        if self.confinement.scope_decides(given, namespaced, home) {
            let scope = namespaced.map_or("not served", |namespaced| if namespaced { "Namespaced" } else { "Cluster" });
            let input = Hash::of_parts(["scope", &given.kind().group, &given.kind().kind]);
            self.out.inputs.add(input, Hash::of_parts([scope]));
        }
        self.confinement.place(given, namespaced, home)
    }

    /// Renders one object of a plain source.
    pub fn add_manifest(&mut self, manifest: &Manifest, homes: &[Home], is_shareable: bool) {
        self.out.is_staged |= manifest.is_staged;
        let provenance = manifest.provenance.as_deref();
        let is_left_out =
            matches!(self.effort.bodies, Bodies::Only(keys) if !keys.iter().any(|it| manifest.may_become(it)));
        if !self.has_room() || is_left_out {
            return;
        }
        let (given, expanded) = match self.expand(manifest) {
            Ok(expanded) => expanded,
            Err(failure) => return self.fail(self.label(&manifest.key), failure),
        };
        let namespaced = self.member.namespaced(given.kind());
        for home in homes.iter().take(if namespaced == Some(false) { 1 } else { usize::MAX }) {
            let key = match self.place(&given, namespaced, home) {
                Ok(Some(key)) if !self.effort.bodies.include(&key) => continue,
                Ok(Some(key)) if self.has_room() => key,
                Ok(_) => return,
                Err(failure) => return self.fail(self.label(&given), failure),
            };
            let body = match (&manifest.untouched, &expanded) {
                (Some(body), _) if body.key == key && !self.is_touched(&key) => Ok(body.clone()),
                (_, Some(object)) => self.build(&key, object.clone(), provenance),
                _ => self.evaluate(&manifest.content).and_then(|object| self.build(&key, object, provenance)),
            };
            let is_template = manifest.is_template && key == manifest.key;
            let body = body.map(|body| Body { is_template, is_shareable: is_shareable || body.is_shareable, ..body });
            if let Err(failure) = body.and_then(|body| self.accept(body)) {
                self.fail(self.label(&key), failure);
            }
        }
    }

    /// The identity of a manifest in this cluster, and its content if that had to be evaluated.
    fn expand(&mut self, manifest: &Manifest) -> Result<(ObjectKey, Option<Value>), Failure> {
        if manifest.content.is_literal() {
            return Ok((manifest.key.clone(), None));
        }
        let mut object = self.evaluate(&manifest.content)?;
        clean_manifest(&mut object);
        Ok((identify(&object)?, Some(object)))
    }

    fn is_touched(&self, key: &ObjectKey) -> bool {
        self.share_of(key).is_some()
            || (self.rules.restarts && rolls(key.kind()))
            || self.overrides.iter().any(|index| matches(&self.rules.overrides[*index].target, key))
            || self.rules.create_only.iter().any(|rule| matches(&rule.target, key))
    }

    fn share_of(&self, key: &ObjectKey) -> Option<u32> {
        self.share.filter(|_| self.rules.split.as_ref().is_some_and(|target| matches(target, key)))
    }

    /// Makes the body of a cleaned object whose place is `key`.
    pub fn build(
        &mut self,
        key: &ObjectKey,
        mut object: Value,
        provenance: Option<&Provenance>,
    ) -> Result<Body, Failure> {
        if key.namespace().is_empty() {
            remove(&mut object, "/metadata", &["namespace"]);
        } else {
            set(&mut object, "/metadata", "namespace", key.namespace());
        }
        let share = self.share_of(key);
        share.iter().for_each(|share| set(&mut object, "/spec", "replicas", *share));
        self.apply_overrides(key, &mut object)?;

        let mut keep = Vec::new();
        for (index, rule) in self.rules.create_only.iter().enumerate().filter(|(_, rule)| matches(&rule.target, key)) {
            self.rule_use.note_match(RuleList::CreateOnly, index);
            self.pay(rule.paths.len() * OBJECT_COST)?;
            self.bytes += rule.paths.iter().map(|path| path.len() + size_of::<String>()).sum::<usize>();
            keep.extend_from_slice(&rule.paths);
            for path in &rule.paths {
                // A Secret's `stringData` becomes `data`.
                let other = path.replacen("/data", "/stringData", 1);
                let is_set = object.pointer(path).or(object.pointer(&other)).is_some();
                self.rule_use.note_path(index, path, is_set);
            }
        }
        let mut warnings = Vec::new();
        if let Some(share) = share {
            self.check_only_split(key)?;
            if object["spec"]["replicas"] != share || keep.iter().any(|pointer| keeps_replicas(pointer)) {
                warnings.push("its replicas are split, so the share wins over overrides and createOnly".into());
                patch::merge(&mut object, &json!({"spec": {"replicas": share}}));
                keep.retain(|pointer| !keeps_replicas(pointer));
            }
        }
        let named = (self.rules.restarts && rolls(key.kind())).then(|| named_by_pods(&object, key.namespace()));
        let configs: Vec<_> = named.into_iter().flatten().filter(|(_, it)| it.is_config).map(|(key, _)| key).collect();
        let mut body = finish(key.clone(), object, keep, provenance, &mut warnings)?;
        if !configs.is_empty() {
            body.traits = Some(Traits { configs, ..body.traits().clone() }.into());
        }
        self.pay(body.tree as usize)?;
        warnings.iter().for_each(|warning| self.warn(&format!("{}/{}: {warning}", key.kind().kind, key.name())));
        Ok(Body { split: share.is_some(), ..body })
    }

    /// An expression can make a second workload match, which counting the total could not see.
    fn check_only_split(&self, key: &ObjectKey) -> Result<(), Failure> {
        let first = self.out.bodies.iter().find(|body| body.split).map(|body| &body.key);
        let is_same = |first: &ObjectKey| {
            self.rules.namespaces.is_some() && first.kind() == key.kind() && first.name() == key.name()
        };
        if first.is_none_or(is_same) {
            Ok(())
        } else {
            Err(failed(format!("{}.replicas.target: matches more than one object", self.rules.field)))
        }
    }

    fn apply_overrides(&mut self, key: &ObjectKey, object: &mut Value) -> Result<(), Failure> {
        let rules = self.rules;
        let chosen: Vec<usize> =
            self.overrides.iter().copied().filter(|index| matches(&rules.overrides[*index].target, key)).collect();
        let mut carried = Carried { bytes: 0, copied: 0, limit: self.effort.limits.copied };
        for index in chosen {
            self.rule_use.note_match(RuleList::Overrides, index);
            if !self.changes.contains_key(&index) {
                let change = self.change(&rules.overrides[index]);
                self.changes.insert(index, change);
            }
            self.pay(self.changes[&index].as_ref().map_err(Failure::clone)?.tree)?;
            let change = self.changes[&index].as_ref().map_err(Failure::clone)?;
            let (bytes, copied) = (carried.bytes, carried.copied);
            // Copying stops at the allowance too, and the render is then given up.
            carried.limit = self.effort.limits.copied.min(copied.saturating_add(self.effort.allowance));
            let applied = change.apply(key, object, &mut carried);
            self.bytes += change.bytes + carried.bytes - bytes;
            self.pay(carried.copied - copied + (carried.bytes - bytes) * RULE_COST)?;
            applied.map_err(|failure| within(format_args!("{}.overrides[{index}]", rules.field), failure))?;
        }
        Ok(())
    }

    fn change(&mut self, entry: &Override) -> Result<EvaluatedOverride, Failure> {
        let limit = self.effort.limits.source;
        check_memory("the overrides", self.changes_tree, limit)?;
        let merge = entry.merge.as_ref().map(|merge| self.evaluate(merge)).transpose()?;
        let change = EvaluatedOverride::new(merge, self.evaluate(&entry.patch)?);
        self.changes_tree += change.tree;
        check_memory("the overrides", self.changes_tree, limit).map(|()| change)
    }

    /// Adds a body to the output. Answers its live copy if that is to be read, and holds this body.
    pub fn accept(&mut self, mut body: Body) -> Result<Option<Value>, Failure> {
        // The instance would be a source of its own, with all the reach that its definition has.
        if self.confinement.is_confined && self.member.is_instance_kind(body.key.kind()) {
            let kind = body.key.kind();
            return Err(not_allowed(format!(
                "{kind} is a definition's kind, which a namespaced source may not write on the host"
            )));
        }
        if self.positions.contains_key(&body.key) {
            return Err(failed("the source has this object more than once"));
        }
        // These count too, or a source could have such an object built 20,000 times.
        if let Err(failure) = check_memory("the object", body.tree as usize, self.effort.limits.object) {
            self.bytes += body.json.len();
            return Err(failure);
        }
        body.has_health_rule =
            body.traits().hook.is_none() && self.rules.health.iter().any(|rule| matches(&rule.target, &body.key));
        body.read |= body.has_health_rule;
        let live = if body.read { self.member.copy(&body) } else { None };
        if body.has_health_rule {
            let (before, unready) = (self.health_budget.left(), self.out.unready.len());
            self.judge_health(&body.key, live.as_ref());
            body.fails_health_rule = self.out.unready.len() > unready;
            self.pay_for_steps(before, &Budget::of(self.health_budget.left()));
        }
        self.bytes += body.json.len();
        self.out.is_staged |= body.traits().is_staged();
        let is_given =
            body.is_shared || (!matches!(self.effort.bodies, Bodies::Hashes) && self.effort.bodies.include(&body.key));
        if !is_given {
            body.json = Bytes::new();
        }
        self.positions.insert(body.key.clone(), self.out.bodies.len());
        self.out.bodies.push(body);
        Ok(live)
    }

    /// The body that was accepted for `key`.
    pub fn accepted(&self, key: &ObjectKey) -> Option<&Body> {
        self.out.bodies.get(*self.positions.get(key)?)
    }

    /// A rule that cannot be evaluated does not hold. That is no reason to stop writing or pruning.
    fn judge_health(&mut self, key: &ObjectKey, live: Option<&Value>) {
        let (label, cluster) = (self.label(key), self.variable().clone());
        let live_tree = live.map_or(0, |live| Extent::of(live).tree);
        for (index, rule) in self.rules.health.iter().enumerate().filter(|(_, rule)| matches(&rule.target, key)) {
            self.rule_use.note_match(RuleList::Health, index);
            if live.is_some_and(health::is_behind) {
                self.out.unready.push(printable(&format!("{label}: {}", health::UNSEEN)));
                continue;
            }
            for predicate in &rule.ready_when {
                if !self.effort.spend(OBJECT_COST + live_tree) {
                    return;
                }
                let verdict =
                    live.map(|live| predicate.holds(&[("self", live), ("cluster", &cluster)], &mut self.health_budget));
                let line = match verdict {
                    Some(Ok(true)) => continue,
                    Some(Ok(false)) | None => format!("{label}: {} does not hold", predicate.text()),
                    Some(Err(error)) => format!("{label}: {error}"),
                };
                self.bytes += line.len();
                self.out.unready.push(printable(&line));
                if self.health_budget.is_spent() {
                    return;
                }
            }
        }
    }

    /// False once the source has outgrown the limits, which is then its one problem, or the render is given up.
    pub fn has_room(&mut self) -> bool {
        if let (false, Err(failure)) =
            (self.is_full, check_total(self.out.bodies.len() + self.out.problems.len(), self.bytes))
        {
            self.is_full = true;
            self.out = Rendered::failed(failure);
        }
        !self.is_full && !self.effort.is_given_up()
    }

    pub fn label(&self, key: &ObjectKey) -> String {
        printable(&key.label_for(self.owner))
    }

    pub fn fail(&mut self, object: String, failure: Failure) {
        self.out.problems.push(Problem { object, failure });
    }

    pub fn warn(&mut self, warning: &str) {
        let warning = printable(warning);
        if self.out.warnings.len() < WARNINGS && !self.out.warnings.contains(&warning) {
            self.out.warnings.push(warning);
        }
    }

    pub fn finish(mut self) -> Rendered {
        if self.has_room() && self.out.is_complete() && !self.out.bodies.is_empty() {
            self.rule_use.warnings(self.rules, &self.overrides).iter().for_each(|warning| self.warn(warning));
        }
        if let Some(share @ 1..) = self.share
            && self.out.is_complete()
            && !self.out.bodies.iter().any(|body| body.split)
        {
            let cure = "keep the member out of the placement, or the workload in";
            self.out.unready.push(format!(
                "its share of {share} replicas runs nowhere, since the workload is left out here; {cure}"
            ));
        }
        if self.has_read_secret {
            self.out.bodies.iter_mut().for_each(|body| body.sensitive = true);
        }
        self.out
    }
}
