//! Has each source's charts rendered for the members that it is placed on, once for all that are alike.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, Weak},
    time::Instant,
};

use compact_str::CompactString;

use super::{
    agenda::{Agenda, Timer},
    calls::HostCall,
    rendering::{ChartRender, SharedPrinter, VariantId},
};
use crate::{
    api::Class,
    config::allowed_charts,
    model::{Apis, Cluster, Failure, GroupKind, Hash, Retry, SourceKey},
    plan::{Built, Charted, Content, Record, Roster, Source},
    protocol::Summary,
    recovery::Backoff,
    render::Revision,
};

#[derive(Default)]
pub struct Charts {
    sources: HashMap<SourceKey, SourceCharts>,
    /// For each member on which some chart is placed, the sources of those.
    users: HashMap<Arc<str>, BTreeSet<SourceKey>>,
    /// The members that have joined or left those.
    demand_changed: Vec<Arc<str>>,
    /// What each member serves, or why it cannot tell.
    apis: HashMap<Arc<str>, Result<Arc<Apis>, Failure>>,
}

#[derive(Default)]
struct SourceCharts {
    /// For the source's own revision, and by their ids for stored ones.
    revisions: BTreeMap<Option<CompactString>, RevisionCharts>,
    /// The source's `fedsync.io/retry`.
    retry: Option<Arc<str>>,
    printer: Arc<SharedPrinter>,
    backoff: Backoff,
    retry_at: Option<Instant>,
}

struct RevisionCharts {
    revision: Arc<Revision>,
    /// For each member that is to get it, the labels that it was last seen with and the hash of its charts' variants.
    members: BTreeMap<Arc<str>, (Arc<Cluster>, Hash)>,
    variants: BTreeMap<VariantId, Variant>,
}

#[derive(Default)]
struct Variant {
    content: Content,
    kinds: Vec<GroupKind>,
    /// Of the rendering that is awaited.
    ticket: Option<Arc<()>>,
    /// Its failure stays on show while it is tried again.
    is_due: bool,
}

impl Charts {
    /// Gives the source what each member is to get of each revision in use, and starts the renderings that are lacking.
    pub fn resolve(&mut self, source: &mut Source, roster: &Roster, agenda: &mut Agenda) {
        let has_charts = |built: &Built| built.revision().filter(|it| !it.charts().is_empty()).cloned();
        let is_own_wanted = !source.is_deleting() && source.spec.target().is_none();
        let own = has_charts(&source.spec.own).filter(|_| is_own_wanted);
        let mut wanted = Vec::from_iter(own.map(|own| (None, own, Vec::from_iter(source.placed().cloned()))));
        for (id, past) in source.spec.past.iter().flat_map(|past| &past.revisions) {
            wanted.extend(
                has_charts(&past.built).map(|it| (Some(id.clone()), it, source.members_at(id).cloned().collect())),
            );
        }
        let Some(mut all) =
            self.sources.remove(&source.key).or_else(|| wanted.first().map(|_| SourceCharts::default()))
        else {
            return;
        };
        all.follow_retry(&source.spec.retry);
        let (before, mut earlier) = (all.members(), std::mem::take(&mut all.revisions));
        if is_own_wanted && source.spec.own.revision().is_none() {
            // What has been rendered may serve again.
            all.revisions.extend(earlier.remove_entry(&None));
        } else {
            source.spec.own.charted = None;
        }
        let mut is_settled = all.revisions.is_empty();
        for (id, revision, members) in wanted {
            let mut charts = all.follow(earlier.remove(&id), revision);
            let charted = self.render(&source.key, (&mut charts, &all.printer), &members, roster, agenda);
            is_settled &= !charted.values().any(|content| matches!(content, Content::Unknown));
            let past = id.as_ref().and_then(|id| source.spec.past.as_mut()?.revisions.get_mut(id));
            let built = past.map_or(&mut source.spec.own, |past| &mut past.built);
            (built.kinds, built.charted) = (charts.kinds(), Some(charted.into()));
            all.revisions.insert(id, charts);
        }
        before.difference(&all.members()).for_each(|name| self.leave(name, &source.key));
        if is_settled {
            all.printer.drop_unused();
        }
        if !all.revisions.is_empty() {
            self.sources.insert(source.key.clone(), all);
        }
    }

    fn render(
        &mut self,
        key: &SourceKey,
        (own, printer): (&mut RevisionCharts, &Arc<SharedPrinter>),
        members: &[Arc<str>],
        roster: &Roster,
        agenda: &mut Agenda,
    ) -> Charted {
        let (earlier, revision) = (std::mem::take(&mut own.members), own.revision.clone());
        let (mut charted, mut used) = (Charted::new(), BTreeSet::new());
        for (name, enrolled) in members.iter().filter_map(|name| roster.members.get_key_value(name)) {
            let cluster = &enrolled.cluster;
            let known = earlier.get(name).filter(|(seen, _)| Arc::ptr_eq(seen, cluster));
            let variants = || Hash::of_parts(revision.charts().iter().map(|chart| chart.variant(cluster)));
            let values = known.map_or_else(variants, |(_, values)| *values);
            own.members.insert(name.clone(), (cluster.clone(), values));

            let allowed = allowed_charts(roster.tenancy.as_ref(), key, Some(cluster));
            let checked = revision.charts().iter().try_for_each(|chart| chart.check_origin(&allowed));
            let content = match checked.and(self.apis(name, key)) {
                Ok(Some(apis)) => {
                    used.insert((values, apis.hash()));
                    own.variant(key, printer, values, (cluster, apis), agenda)
                }
                Ok(None) => Content::Unknown,
                Err(failure) => Content::failed(failure),
            };
            charted.insert(name.clone(), content);
        }
        own.variants.retain(|id, _| used.contains(id));
        charted
    }

    /// Returns whether the source must be planned again.
    pub fn handle_rendered(
        &mut self,
        (key, id, ticket): (&SourceKey, VariantId, &Weak<()>),
        result: Result<Revision, Failure>,
        (now, retry): (Instant, Retry),
        agenda: &mut Agenda,
    ) -> bool {
        let Some(own) = self.sources.get_mut(key) else { return false };
        let mut variants = own.revisions.values_mut().filter_map(|charts| charts.variants.get_mut(&id));
        let is_awaited = |it: &&mut Variant| it.ticket.as_ref().is_some_and(|own| Arc::as_ptr(own) == ticket.as_ptr());
        let Some(variant) = variants.find(is_awaited) else { return false };
        variant.ticket = None;
        match &result {
            Ok(revision) => variant.kinds = revision.kinds(),
            Err(failure) => {
                if !matches!(&variant.content, Content::Failed(earlier) if **earlier == *failure) {
                    let (reason, error) = (failure.reason.as_str(), &*failure.message);
                    tracing::warn!(source = %key, reason, error, "a chart cannot be rendered; its copies stay as they are");
                }
                if failure.reason.class() == Class::Recoverable && own.retry_at.is_none() {
                    agenda.set(*own.retry_at.insert(now + own.backoff.next_delay(retry)), Timer::Charts(key.clone()));
                }
            }
        }
        variant.content = result.into();
        true
    }

    /// The source's next plan tries again what may pass by now.
    pub fn handle_timer(&mut self, key: &SourceKey) {
        if let Some(own) = self.sources.get_mut(key) {
            own.retry_at = None;
            own.retry_where(|failure| failure.reason.class() == Class::Recoverable);
        }
    }

    /// Returns the sources that must be planned again.
    pub fn handle_summary(&mut self, name: &Arc<str>, summary: &Summary) -> Vec<SourceKey> {
        let told = summary.apis.clone().or_else(|| summary.failure.clone().map(Err));
        let earlier = match told.clone() {
            Some(apis) => self.apis.insert(name.clone(), apis),
            None => self.apis.remove(name),
        };
        self.users.get(name).filter(|_| earlier != told).into_iter().flatten().cloned().collect()
    }

    /// The member's worker is gone.
    pub fn forget_member(&mut self, name: &Arc<str>) {
        self.apis.remove(name);
    }

    pub fn forget_source(&mut self, key: &SourceKey) {
        self.sources.remove(key).iter().flat_map(SourceCharts::members).for_each(|name| self.leave(&name, key));
    }

    /// The members whose APIs are now needed or no longer are, each with whether they are.
    pub fn take_demand(&mut self) -> Vec<(Arc<str>, bool)> {
        let changed = std::mem::take(&mut self.demand_changed).into_iter();
        changed.map(|name| (name.clone(), self.users.contains_key(&name))).collect()
    }

    fn apis(&mut self, name: &Arc<str>, user: &SourceKey) -> Result<Option<Arc<Apis>>, Failure> {
        let users = self.users.entry(name.clone()).or_insert_with(|| {
            self.demand_changed.push(name.clone());
            BTreeSet::new()
        });
        users.insert(user.clone());
        self.apis.get(name).cloned().transpose()
    }

    fn leave(&mut self, name: &Arc<str>, user: &SourceKey) {
        if self.users.get_mut(name).is_some_and(|users| users.remove(user) && users.is_empty()) {
            self.users.remove(name);
            self.demand_changed.push(name.clone());
        }
    }
}

impl SourceCharts {
    fn members(&self) -> BTreeSet<Arc<str>> {
        self.revisions.values().flat_map(|charts| charts.members.keys()).cloned().collect()
    }

    /// The `earlier` renderings, if they are of this very revision.
    fn follow(&mut self, earlier: Option<RevisionCharts>, revision: Arc<Revision>) -> RevisionCharts {
        if earlier.as_ref().is_none_or(|earlier| earlier.revision.fingerprint() != revision.fingerprint()) {
            self.printer.forget_failures();
            self.backoff.reset();
        }
        let earlier = earlier.filter(|earlier| Arc::ptr_eq(&earlier.revision, &revision));
        earlier.unwrap_or(RevisionCharts { revision, members: BTreeMap::new(), variants: BTreeMap::new() })
    }

    fn follow_retry(&mut self, retry: &Option<Arc<str>>) {
        if std::mem::replace(&mut self.retry, retry.clone()) != *retry {
            self.printer.forget_failures();
            self.retry_where(|_| true);
        }
    }

    fn retry_where(&mut self, chosen: impl Fn(&Failure) -> bool) {
        for variant in self.revisions.values_mut().flat_map(|charts| charts.variants.values_mut()) {
            variant.is_due |= matches!(&variant.content, Content::Failed(failure) if chosen(failure));
        }
    }
}

impl RevisionCharts {
    /// Those of the revision, and of all that its charts have printed.
    fn kinds(&self) -> Arc<[GroupKind]> {
        let printed = self.variants.values().flat_map(|variant| variant.kinds.iter().cloned());
        BTreeSet::from_iter(printed.chain(self.revision.kinds()).filter(Record::is_recordable)).into_iter().collect()
    }

    fn variant(
        &mut self,
        key: &SourceKey,
        printer: &Arc<SharedPrinter>,
        values: Hash,
        (cluster, apis): (&Arc<Cluster>, Arc<Apis>),
        agenda: &mut Agenda,
    ) -> Content {
        let id = (values, apis.hash());
        let variant = self.variants.entry(id).or_insert_with(|| Variant { is_due: true, ..Variant::default() });
        if std::mem::take(&mut variant.is_due) && variant.ticket.is_none() {
            let (ticket, printer) = (Arc::downgrade(variant.ticket.insert(Arc::default())), printer.clone());
            let (key, revision, cluster) = (key.clone(), self.revision.clone(), cluster.clone());
            agenda.call(HostCall::Render(ChartRender { key, id, ticket, revision, cluster, apis, printer }));
        }
        variant.content.clone()
    }
}
