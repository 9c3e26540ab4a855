//! Has each source's charts rendered for the members that it is placed on, once for all that are alike.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, Weak},
    time::Instant,
};

use super::{
    agenda::{Agenda, Timer},
    calls::Call,
    rendering::{Render, SharedPrinter, VariantId},
};
use crate::{
    api::Class,
    config::allowed_charts,
    model::{Apis, Cluster, Failure, GroupKind, Hash, Retry, SourceKey},
    plan::{Charted, Content, Record, Roster, Source},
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
    /// What the variants are of.
    revision: Option<Arc<Revision>>,
    /// The source's `fedsync.io/retry`.
    retry: Option<Arc<str>>,
    /// For each placed member, the labels that it was last seen with and the hash of its charts' variants for those.
    members: BTreeMap<Arc<str>, Option<(Arc<Cluster>, Hash)>>,
    variants: BTreeMap<VariantId, Variant>,
    printer: Arc<SharedPrinter>,
    backoff: Backoff,
    retry_at: Option<Instant>,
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
    /// Gives the source what each placed member is to get, and starts the renderings that are lacking.
    pub fn resolve(&mut self, source: &mut Source, roster: &Roster, agenda: &mut Agenda) {
        let revision = match &source.spec.content {
            _ if source.is_deleting() => None,
            Content::Ready(revision) => Some(revision.clone()).filter(|revision| !revision.charts().is_empty()),
            // What has been rendered may serve again.
            Content::Unknown | Content::Failed(_) => return,
        };
        let Some(revision) = revision else {
            source.spec.charted = None;
            return self.forget_source(&source.key);
        };
        let mut own = self.sources.remove(&source.key).unwrap_or_default();
        own.follow(&revision, &source.spec.retry);
        let earlier = std::mem::take(&mut own.members);
        let (mut charted, mut used) = (Charted::new(), BTreeSet::new());
        for (name, enrolled) in source.placed().filter_map(|name| roster.members.get_key_value(name)) {
            let cluster = &enrolled.cluster;
            let known = earlier.get(name).cloned().flatten().filter(|(seen, _)| Arc::ptr_eq(seen, cluster));
            let variants = || Hash::of_parts(revision.charts().iter().map(|chart| chart.variant(cluster)));
            let values = known.map_or_else(variants, |(_, values)| values);
            own.members.insert(name.clone(), Some((cluster.clone(), values)));

            let allowed = allowed_charts(roster.tenancy.as_ref(), &source.key, Some(cluster));
            let checked = revision.charts().iter().try_for_each(|chart| chart.check_origin(&allowed));
            let content = match checked.and(self.apis(name, &source.key)) {
                Ok(Some(apis)) => {
                    used.insert((values, apis.hash()));
                    own.variant(&source.key, &revision, values, (cluster, apis), agenda)
                }
                Ok(None) => Content::Unknown,
                Err(failure) => Content::failed(failure),
            };
            charted.insert(name.clone(), content);
        }
        earlier.keys().filter(|name| !own.members.contains_key(*name)).for_each(|name| self.leave(name, &source.key));
        own.variants.retain(|id, _| used.contains(id));
        if !charted.values().any(|content| matches!(content, Content::Unknown)) {
            own.printer.drop_unused();
        }
        let printed = own.variants.values().flat_map(|variant| variant.kinds.iter().cloned());
        let kinds = BTreeSet::from_iter(printed.chain(revision.kinds()).filter(Record::is_recordable));
        (source.spec.kinds, source.spec.charted) = (kinds.into_iter().collect(), Some(charted.into()));
        self.sources.insert(source.key.clone(), own);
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
        let Some(variant) = own.variants.get_mut(&id) else { return false };
        if variant.ticket.take_if(|own| Arc::as_ptr(own) == ticket.as_ptr()).is_none() {
            return false;
        }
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
        self.sources.remove(key).iter().flat_map(|own| own.members.keys()).for_each(|name| self.leave(name, key));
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
    fn follow(&mut self, revision: &Arc<Revision>, retry: &Option<Arc<str>>) {
        let earlier = self.revision.replace(revision.clone());
        if earlier.as_ref().is_none_or(|earlier| earlier.fingerprint() != revision.fingerprint()) {
            self.printer.forget_failures();
            self.backoff.reset();
        }
        if earlier.is_none_or(|earlier| !Arc::ptr_eq(&earlier, revision)) {
            self.variants.clear();
            self.members.values_mut().for_each(|member| *member = None);
        }
        if std::mem::replace(&mut self.retry, retry.clone()) != *retry {
            self.printer.forget_failures();
            self.retry_where(|_| true);
        }
    }

    fn retry_where(&mut self, chosen: impl Fn(&Failure) -> bool) {
        for variant in self.variants.values_mut() {
            variant.is_due |= matches!(&variant.content, Content::Failed(failure) if chosen(failure));
        }
    }

    fn variant(
        &mut self,
        key: &SourceKey,
        revision: &Arc<Revision>,
        values: Hash,
        (cluster, apis): (&Arc<Cluster>, Arc<Apis>),
        agenda: &mut Agenda,
    ) -> Content {
        let id = (values, apis.hash());
        let variant = self.variants.entry(id).or_insert_with(|| Variant { is_due: true, ..Variant::default() });
        if std::mem::take(&mut variant.is_due) && variant.ticket.is_none() {
            let (ticket, printer) = (Arc::downgrade(variant.ticket.insert(Arc::default())), self.printer.clone());
            let (key, revision, cluster) = (key.clone(), revision.clone(), cluster.clone());
            agenda.call(Call::Render(Render { key, id, ticket, revision, cluster, apis, printer }));
        }
        variant.content.clone()
    }
}
