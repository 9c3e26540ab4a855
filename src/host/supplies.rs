//! Answers what a source takes from outside its spec, from what the host has read and fetched so far.

use std::sync::Arc;

use super::{agenda::Agenda, downloads::Downloads, templates::Templates};
use crate::{
    config::{Tenancy, allowed_charts},
    content::FetchRequest,
    model::{Failure, SourceKey},
    source::{Download, Fetched, Gathered, Objects, Reference, Supplier, Templated},
};

/// The parts that a source is built from.
pub struct Supplies<'a> {
    pub templates: &'a mut Templates,
    pub downloads: &'a mut Downloads,
    pub tenancy: Option<&'a Tenancy>,
    pub agenda: &'a mut Agenda,
}

/// Notes each question, so that what is not known yet can be asked for afterwards.
struct Asking<'a> {
    source: &'a SourceKey,
    templates: &'a Templates,
    downloads: &'a Downloads,
    tenancy: Option<&'a Tenancy>,
    references: Vec<Reference>,
    requests: Vec<FetchRequest>,
}

impl Supplies<'_> {
    /// From now on the source follows all that it has asked for. `followed` is what it has followed so far.
    pub fn gather(&mut self, source: &SourceKey, spec: &Templated, followed: &mut Vec<Reference>) -> Gathered {
        let (templates, downloads, tenancy) = (&*self.templates, &*self.downloads, self.tenancy);
        let mut asking = Asking { source, templates, downloads, tenancy, references: Vec::new(), requests: Vec::new() };
        let gathered = spec.gather(&mut asking);
        let Asking { references, requests, .. } = asking;
        self.downloads.want(source, requests, self.agenda);
        self.templates.follow(source, followed, references, self.agenda);
        gathered
    }
}

impl Supplier for Asking<'_> {
    fn objects(&mut self, reference: &Reference) -> Result<Option<Objects>, Failure> {
        self.references.push(reference.clone());
        self.templates.lookup(self.source, reference)
    }

    fn download(&mut self, download: Download) -> Result<Option<Arc<Fetched>>, Failure> {
        let allowed = allowed_charts(self.tenancy, self.source, None);
        let request = FetchRequest::new(download, allowed);
        let known = self.downloads.get(&request);
        self.requests.push(request);
        known
    }
}
