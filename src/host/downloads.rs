//! Keeps the charts and artifacts that sources name. Each is fetched once, and again only after a failure.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Instant,
};

use super::{
    agenda::{Agenda, Timer},
    calls::HostCall,
};
use crate::{
    api::Class,
    content::FetchRequest,
    model::{Failure, Retry, SourceKey},
    recovery::Backoff,
    source::Fetched,
};

#[derive(Default)]
pub struct Downloads {
    all: HashMap<Arc<FetchRequest>, Download>,
    by_source: HashMap<SourceKey, Vec<Arc<FetchRequest>>>,
}

#[derive(Default)]
struct Download {
    users: BTreeSet<SourceKey>,
    /// `None` until the first attempt has ended.
    result: Option<Result<Arc<Fetched>, Failure>>,
    flying: bool,
    retry_at: Option<Instant>,
    backoff: Backoff,
}

impl Downloads {
    /// `None` until it has been tried.
    pub fn get(&self, request: &FetchRequest) -> Result<Option<Arc<Fetched>>, Failure> {
        self.all.get(request).and_then(|download| download.result.clone()).transpose()
    }

    /// These are all that the source needs from now on.
    pub fn want(&mut self, source: &SourceKey, requests: Vec<FetchRequest>, agenda: &mut Agenda) {
        let new: Vec<Arc<FetchRequest>> = requests.into_iter().map(Arc::new).collect();
        for request in &new {
            let download = self.all.entry(request.clone()).or_default();
            download.users.insert(source.clone());
            if download.result.is_none() {
                download.start(request, agenda);
            }
        }
        for old in self.by_source.remove(source).iter().flatten().filter(|old| !new.contains(old)) {
            if self.all.get_mut(old).is_some_and(|download| download.users.remove(source) && download.users.is_empty())
            {
                self.all.remove(old);
            }
        }
        if !new.is_empty() {
            self.by_source.insert(source.clone(), new);
        }
    }

    /// Tries again at once what has failed for the source.
    pub fn retry(&mut self, source: &SourceKey, agenda: &mut Agenda) {
        for request in self.by_source.get(source).into_iter().flatten() {
            let failed = self.all.get_mut(request).filter(|download| matches!(download.result, Some(Err(_))));
            failed.into_iter().for_each(|download| download.start(request, agenda));
        }
    }

    /// Returns the sources that must be built again.
    pub fn handle_fetched(
        &mut self,
        request: &FetchRequest,
        result: Result<Fetched, Failure>,
        (now, retry): (Instant, Retry),
        agenda: &mut Agenda,
    ) -> Vec<SourceKey> {
        let Some(download) = self.all.get_mut(request).filter(|download| download.flying) else { return Vec::new() };
        download.flying = false;
        if result.as_ref().is_err_and(|failure| failure.reason.class() == Class::Recoverable) {
            agenda.set(*download.retry_at.insert(now + download.backoff.next_delay(retry)), Timer::Downloads);
        }
        if matches!((&download.result, &result), (Some(Err(earlier)), Err(failure)) if earlier == failure) {
            return Vec::new();
        }
        download.result = Some(result.map(Arc::new));
        download.users.iter().cloned().collect()
    }

    pub fn handle_timer(&mut self, now: Instant, agenda: &mut Agenda) {
        let due = self.all.iter_mut().filter(|(_, download)| download.retry_at.is_some_and(|at| at <= now));
        due.for_each(|(request, download)| download.start(request, agenda));
    }

    pub fn users(&self) -> Vec<SourceKey> {
        self.by_source.keys().cloned().collect()
    }

    /// Whether some first attempt is under way.
    pub fn is_loading(&self) -> bool {
        self.all.values().any(|download| download.result.is_none())
    }
}

impl Download {
    fn start(&mut self, request: &Arc<FetchRequest>, agenda: &mut Agenda) {
        self.retry_at = None;
        if !std::mem::replace(&mut self.flying, true) {
            agenda.call(HostCall::Fetch(request.clone()));
        }
    }
}
